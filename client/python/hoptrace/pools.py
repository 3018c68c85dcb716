"""A scheduler's view of its token pools, with SGLang's names. It needs no collector."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from hoptrace._core import enabled, mark
from hoptrace._reserved import pool

__all__ = ["PoolStats", "SchedulerPoolStatsObserver"]


class _Pool(NamedTuple):
    name: str
    used: Any
    usage: Any
    available: int | None = None
    evictable: int | None = None


# What a log line calls each pool's used count, and its usage.
_WORDING = {
    "full": ("#full token", "full token usage"),
    "swa": ("#swa token", "swa token usage"),
    "mamba": ("mamba num", "mamba usage"),
    "hisparse_device": ("#gpu token", "gpu token usage"),
    "hisparse_host": ("#cpu token", "cpu token usage"),
}


@dataclasses.dataclass
class PoolStats:
    """The pools at one moment. Those of SWA, Mamba and HiSparse count only with their flag."""

    full_num_used: int
    full_token_usage: float
    full_available_size: int
    full_evictable_size: int
    is_hybrid_swa: bool = False
    is_hybrid_ssm: bool = False
    is_hisparse: bool = False
    swa_num_used: int | None = None
    swa_token_usage: float | None = None
    swa_available_size: int | None = None
    swa_evictable_size: int | None = None
    mamba_num_used: int | None = None
    mamba_usage: float | None = None
    mamba_available_size: int | None = None
    mamba_evictable_size: int | None = None
    hisparse_device_tokens: int | None = None
    hisparse_device_token_usage: float | None = None
    hisparse_host_tokens: int | None = None
    hisparse_host_token_usage: float | None = None

    def _own_pools(self) -> list[_Pool]:
        """The full pool, then SWA, then Mamba."""
        sizes: tuple[int | None, int | None] = self.full_available_size, self.full_evictable_size
        found = [_Pool("full", self.full_num_used, self.full_token_usage, *sizes)]
        if self.is_hybrid_swa:
            sizes = self.swa_available_size, self.swa_evictable_size
            found.append(_Pool("swa", self.swa_num_used, self.swa_token_usage, *sizes))
        if self.is_hybrid_ssm:
            sizes = self.mamba_available_size, self.mamba_evictable_size
            found.append(_Pool("mamba", self.mamba_num_used, self.mamba_usage, *sizes))
        return found

    def _hisparse_pools(self) -> Iterator[_Pool]:
        for side in ("device", "host") if self.is_hisparse else ():
            name = f"hisparse_{side}"
            yield _Pool(name, getattr(self, f"{name}_tokens"), getattr(self, f"{name}_token_usage"))

    def get_kv_token_stats(self) -> tuple[int, float]:
        """Used tokens and usage: each the larger of the full and the SWA pool's."""
        pools = [each for each in self._own_pools() if each.name != "mamba"]
        return max(each.used for each in pools), max(each.usage for each in pools)

    def get_max_pool_usage(self) -> float:
        """The highest usage, Mamba's included. A negative one is an AssertionError."""
        usage: float | None = max(each.usage for each in self._own_pools())
        if usage is None or not usage >= 0:
            raise AssertionError(f"the pools' usage is {usage}, so their sizes do not add up")
        return usage

    def get_prefill_usage_msg_parts(self) -> list[str]:
        pools = self._own_pools()
        if len(pools) == 1:
            return [f"token usage: {self.full_token_usage:.2f}"]
        return [f"{_WORDING[each.name][1]}: {each.usage:.2f}" for each in pools]

    def get_decode_usage_msg_parts(self) -> list[str]:
        hybrids = self._own_pools() if self.is_hybrid_swa or self.is_hybrid_ssm else []
        parts = []
        for each in (*hybrids, *self._hisparse_pools()):
            used, usage = _WORDING[each.name]
            parts += [f"{used}: {each.used}", f"{usage}: {each.usage:.2f}"]
        return parts or [f"#token: {self.full_num_used}, token usage: {self.full_token_usage:.2f}"]

    def update_scheduler_stats(self, stats: Any) -> None:
        """Sets the attributes of `stats` that are about pools."""
        stats.num_used_tokens = self.get_kv_token_stats()[0]
        stats.token_usage = round(self.get_max_pool_usage(), 2)
        for each in self._own_pools():
            prefix = "kv" if each.name == "full" else each.name
            setattr(stats, _WORDING[each.name][1].replace(" ", "_"), each.usage)
            for size in ("used", "available", "evictable"):
                setattr(stats, f"{prefix}_{size}_tokens", getattr(each, size))

    def record(self, *, stage: str | None = None, **fields: object) -> None:
        """Records each pool. `fields`, such as ``tp_rank=0``, go with every one."""
        self._record(stage, fields, {})

    def _record(
        self, stage: str | None, fields: Mapping[str, object], more: Mapping[str, Mapping[str, Any]]
    ) -> None:
        for each in (*self._own_pools(), *self._hisparse_pools()) if enabled() else ():
            sizes = {key: size for key, size in each._asdict().items() if size is not None}
            del sizes["name"]
            pool(each.name, stage=stage, metadata={**sizes, **more.get(each.name, {}), **fields})


class _Sizes(NamedTuple):
    capacity: int
    available: int
    evictable: int

    @property
    def used(self) -> int:
        return self.capacity - self.available - self.evictable


@dataclasses.dataclass(kw_only=True, slots=True, frozen=True)
class SchedulerPoolStatsObserver:
    """Asks an SGLang scheduler's allocators and cache for their sizes."""

    tree_cache: Any
    token_to_kv_pool_allocator: Any
    req_to_token_pool: Any
    session_controller: Any
    hisparse_coordinator: Any
    is_hybrid_swa: bool
    is_hybrid_ssm: bool
    enable_hisparse: bool
    full_tokens_per_layer: Any
    swa_tokens_per_layer: Any
    max_total_num_tokens: int
    get_last_batch: Callable[[], Any]
    get_running_batch: Callable[[], Any]

    def streaming_session_count(self) -> int:
        return sum(bool(each.streaming) for each in self.session_controller.sessions.values())

    def active_pool_idxs(self) -> set[int]:
        """The request slots of the last and the running batch, which no session is said to hold."""
        batches = self.get_last_batch(), self.get_running_batch()
        filled = (batch for batch in batches if batch is not None and not batch.is_empty())
        return {request.req_pool_idx for batch in filled for request in batch.reqs} - {None}

    def _held(self, what: str) -> int:
        count: int = getattr(self.tree_cache, f"session_held_{what}")(self.active_pool_idxs())
        return count

    def session_held_tokens(self) -> int:
        return self._held("tokens")

    def session_held_full_tokens(self) -> int:
        return self._held("full_tokens")

    def session_held_swa_tokens(self) -> int:
        return self._held("swa_tokens")

    def session_held_mamba_slots(self) -> int:
        return self._held("mamba_slots")

    def session_held_req_count(self) -> int:
        count: int = self.tree_cache.session_held_req_count()
        return count

    def _sizes(self) -> dict[str, _Sizes]:
        cache, allocator = self.tree_cache, self.token_to_kv_pool_allocator
        caches_states = self.is_hybrid_ssm and cache.supports_mamba() and cache.is_tree_cache()
        sizes = {}
        if self.is_hybrid_swa:
            sizes["full"] = _Sizes(
                self.full_tokens_per_layer or 0,
                allocator.full_available_size(),
                cache.full_evictable_size(),
            )
            sizes["swa"] = _Sizes(
                self.swa_tokens_per_layer,
                allocator.swa_available_size(),
                cache.swa_evictable_size(),
            )
        elif self.is_hybrid_ssm:
            evictable = cache.full_evictable_size() if caches_states else 0
            sizes["full"] = _Sizes(allocator.size, allocator.available_size(), evictable)
        else:
            evictable = cache.evictable_size()
            sizes["full"] = _Sizes(self.max_total_num_tokens, allocator.available_size(), evictable)
        if self.is_hybrid_ssm:
            slots = self.req_to_token_pool
            # Checkpoints in int8 have a pool of their own, so evicting them frees no slot.
            shares_slots = caches_states and getattr(slots, "mamba_ckpt_pool", None) is None
            sizes["mamba"] = _Sizes(
                slots.mamba_pool.size,
                slots.mamba_allocator.available_size(),
                cache.mamba_evictable_size() if shares_slots else 0,
            )
        return sizes

    def _stats_of(self, sizes: Mapping[str, _Sizes]) -> PoolStats:
        fields: dict[str, Any] = {}
        for name, each in sizes.items():
            is_windowed = self.is_hybrid_swa and name != "mamba"
            # HiSparse releases device tokens early while it backs them up to the host.
            used = max(each.used, 0) if is_windowed and self.enable_hisparse else each.used
            # A model whose layers all have a sliding window has no full pool.
            is_absent = is_windowed and name == "full" and not each.capacity
            fields |= {
                f"{name}_num_used": 0 if is_absent else used,
                _WORDING[name][1].replace(" ", "_"): 0.0 if is_absent else used / each.capacity,
                f"{name}_available_size": 0 if is_absent else each.available,
                f"{name}_evictable_size": each.evictable,
            }
        if self.enable_hisparse and self.hisparse_coordinator is not None:
            tokens = self.hisparse_coordinator.get_token_stats()
            fields["is_hisparse"] = True
            for name in ("device_tokens", "device_token_usage", "host_tokens", "host_token_usage"):
                fields[f"hisparse_{name}"] = getattr(tokens, name)
        return PoolStats(is_hybrid_swa="swa" in sizes, is_hybrid_ssm="mamba" in sizes, **fields)

    def get_pool_stats(self) -> PoolStats:
        return self._stats_of(self._sizes())

    def _sessions(self) -> dict[str, dict[str, object]]:
        held: dict[str, dict[str, object]] = {
            "full": {
                "held": self._held("full_tokens" if self.is_hybrid_swa else "tokens"),
                "streaming_sessions": self.streaming_session_count(),
                "session_requests": self.session_held_req_count(),
            }
        }
        if self.is_hybrid_swa:
            held["swa"] = {"held": self.session_held_swa_tokens()}
        if self.is_hybrid_ssm:
            held["mamba"] = {"held": self.session_held_mamba_slots()}
        return held

    def record(self, *, stage: str | None = None, **fields: object) -> None:
        """Records the pools with their capacities, and what streaming sessions hold of them.

        It never raises: what goes wrong is recorded as the error of a pool mark.
        """
        if not enabled():
            return
        try:
            sizes = self._sizes()
            stats = self._stats_of(sizes)
            more: dict[str, dict[str, object]] = {
                name: {"capacity": each.capacity} for name, each in sizes.items()
            }
            try:
                for name, held in self._sessions().items():
                    more[name] |= held
            finally:
                stats._record(stage, fields, more)
        except Exception as error:
            mark("pool", stage=stage, metadata={"error": error})
