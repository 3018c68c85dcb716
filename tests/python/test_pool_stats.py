"""PoolStats and its observer, alone and beside the view of what they record."""

import itertools
import random
from types import SimpleNamespace

import pytest
from product import column, pick

import hoptrace
from hoptrace.pools import PoolStats, SchedulerPoolStatsObserver


def returning(**values):
    return {name: lambda *_, value=value: value for name, value in values.items()}


def observer(swa=False, ssm=False, hisparse=False, int8=False, radix=True, full=800, free=100):
    batch = SimpleNamespace(
        reqs=[SimpleNamespace(req_pool_idx=index) for index in (4, None, 6)],
        **returning(is_empty=False),
    )
    tokens = SimpleNamespace(
        device_tokens=5, device_token_usage=0.125, host_tokens=7, host_token_usage=0.5
    )
    return SchedulerPoolStatsObserver(
        tree_cache=SimpleNamespace(
            **returning(evictable_size=200, full_evictable_size=300, swa_evictable_size=10),
            **returning(mamba_evictable_size=4, supports_mamba=True, is_tree_cache=radix),
            **returning(session_held_full_tokens=11, session_held_swa_tokens=12),
            **returning(session_held_mamba_slots=1, session_held_req_count=2),
            session_held_tokens=sum,
        ),
        token_to_kv_pool_allocator=SimpleNamespace(
            size=500,
            **returning(available_size=free, full_available_size=free, swa_available_size=free),
        ),
        req_to_token_pool=SimpleNamespace(
            mamba_pool=SimpleNamespace(size=20),
            mamba_allocator=SimpleNamespace(**returning(available_size=2)),
            mamba_ckpt_pool=object() if int8 else None,
        ),
        session_controller=SimpleNamespace(
            sessions={name: SimpleNamespace(streaming=name != "b") for name in "abc"}
        ),
        hisparse_coordinator=SimpleNamespace(**returning(get_token_stats=tokens)),
        is_hybrid_swa=swa,
        is_hybrid_ssm=ssm,
        enable_hisparse=hisparse,
        full_tokens_per_layer=full,
        swa_tokens_per_layer=400,
        max_total_num_tokens=1000,
        **returning(get_last_batch=None, get_running_batch=batch),
    )


@pytest.mark.parametrize(
    ("options", "kv", "most"),
    [
        ({}, (700, 0.7), 0.7),
        ({"swa": True}, (400, 0.725), 0.725),
        ({"swa": True, "full": 0}, (290, 0.725), 0.725),
        ({"swa": True, "full": None}, (290, 0.725), 0.725),
        ({"swa": True, "hisparse": True, "free": 900}, (0, 0), 0),
        ({"ssm": True}, (100, 0.2), 0.7),
        ({"ssm": True, "int8": True}, (100, 0.2), 0.9),
        ({"ssm": True, "radix": False}, (400, 0.8), 0.9),
        ({"ssm": True, "swa": True, "int8": True}, (400, 0.725), 0.9),
    ],
)
def test_the_figures_need_no_collector(options, kv, most):
    stats = observer(**options).get_pool_stats()
    assert (stats.get_kv_token_stats(), stats.get_max_pool_usage()) == (kv, most)


def test_a_negative_usage_stops_a_scheduler():
    with pytest.raises(AssertionError, match=r"-0\.1"):
        observer(free=900).get_pool_stats().get_max_pool_usage()


def test_scheduler_stats_get_only_the_pools_there_are():
    plain, hybrid = SimpleNamespace(), SimpleNamespace()
    PoolStats(1, 1 / 3, 2, 0, swa_token_usage=1.0).update_scheduler_stats(plain)
    assert vars(plain) == {
        **{"num_used_tokens": 1, "token_usage": 0.33, "full_token_usage": 1 / 3},
        **{"kv_used_tokens": 1, "kv_available_tokens": 2, "kv_evictable_tokens": 0},
    }
    observer(swa=True, ssm=True).get_pool_stats().update_scheduler_stats(hybrid)
    assert {name: value for name, value in vars(hybrid).items() if name not in vars(plain)} == {
        **{"swa_token_usage": 0.725, "swa_used_tokens": 290, "swa_available_tokens": 100},
        **{"swa_evictable_tokens": 10, "mamba_usage": 0.7, "mamba_used_tokens": 14},
        **{"mamba_available_tokens": 2, "mamba_evictable_tokens": 4},
    }


def test_the_view_agrees_with_the_methods_for_every_kind_of_model():
    chance = random.Random(0)
    expected = {}
    with hoptrace.record("trace.db", on_full="wait") as trace:
        for rank, flags in enumerate(itertools.product([False, True], repeat=5)):
            each = observer(*flags, full=chance.choice([0, 800]), free=chance.randrange(200))
            expected[rank] = each.get_pool_stats()
            (each if rank % 2 else expected[rank]).record(tp_rank=rank)
    assert pick(trace.pools(show="schedulers"), "kv_used", "kv_usage", "max_usage") == [
        (*stats.get_kv_token_stats(), stats.get_max_pool_usage()) for stats in expected.values()
    ]
    for show in ("prefill", "decode"):
        assert dict(pick(trace.pools(show=show), "tp_rank", "line")) == {
            rank: ", ".join(getattr(stats, f"get_{show}_usage_msg_parts")())
            for rank, stats in expected.items()
        }


def test_sessions_and_plain_pools_are_recorded():
    with hoptrace.record("trace.db") as trace:
        observer().record(stage="a")
        observer(swa=True, ssm=True).record(stage="b")
        hoptrace.pool("full", capacity=1000, available=300, evictable=200, stage="c")
    assert pick(trace.pools(), "stage", "pool", "capacity", "used", "held") == [
        ("a", "full", 1000, 700, 10),
        ("b", "full", 800, 400, 11),
        ("b", "swa", 400, 290, 12),
        ("b", "mamba", 20, 14, 1),
        ("c", "full", 1000, 500, None),
    ]
    found = trace.pools(show="schedulers")
    assert pick(found, "streaming_sessions", "session_requests") == [(2, 2), (2, 2), (None, None)]


def test_recording_a_broken_scheduler_raises_nothing():
    without_sessions, without_sizes = observer(), observer()
    del without_sessions.tree_cache.session_held_tokens, without_sizes.tree_cache.evictable_size
    with hoptrace.record("trace.db") as trace:
        without_sessions.record(stage="a")
        without_sizes.record(stage="b")
    with pytest.warns(hoptrace.HoptraceWarning, match="evictable_size"):
        assert pick(trace.pools(stage="b"), "used") == []
    with pytest.warns(hoptrace.HoptraceWarning, match="session_held_tokens"):
        assert pick(trace.pools(), "stage", "used") == [("a", 700)]
    assert len(column("SELECT 1 FROM events WHERE metadata LIKE '%AttributeError%'")) == 2
