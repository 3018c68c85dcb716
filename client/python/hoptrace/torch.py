"""Times a PyTorch DataLoader as it is, for ``hoptrace loader``. Importing this imports no torch."""

import collections
import contextlib
import dataclasses
import functools
import importlib
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from hoptrace import _core
from hoptrace._process import set_labels
from hoptrace._program import HoptraceWarning

__all__ = ["instrument"]

_Loader = TypeVar("_Loader")
_unnamed_loaders = 0
# By name, since a program may make its loader anew for each epoch.
_epochs: collections.Counter[str] = collections.Counter()


@dataclasses.dataclass
class _Batch:
    """Carries a batch's id from its worker to the training loop, which never sees this."""

    data: Any
    request: str

    def pin_memory(self) -> "_Batch":
        pinning = importlib.import_module("torch.utils.data._utils.pin_memory")
        return _Batch(pinning.pin_memory(self.data), self.request)


@dataclasses.dataclass
class _Epoch:
    loader: str
    origin: str  # the rank and pid of the training process
    number: int


class _TimedFetcher:
    """Stands around torch's fetcher, which reads one batch's samples and collates them."""

    def __init__(self, fetcher: Any, epoch: _Epoch, worker: int | None) -> None:
        self._fetcher, self._loader, self._worker = fetcher, epoch.loader, worker
        self._prefix = f"{epoch.loader}/{epoch.origin}/e{epoch.number}/" + (
            "" if worker is None else f"w{worker}/"
        )
        self._batches = 0
        self._samples = 1
        fetcher.collate_fn = functools.partial(self._collate, fetcher.collate_fn)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._fetcher, name)

    def _collate(self, collate: Callable[[Any], Any], samples: Any) -> Any:
        is_list = self._fetcher.auto_collation and isinstance(samples, list)
        self._samples = len(samples) if is_list else self._samples
        with _core.span("loader_collate"):
            return collate(samples)

    def fetch(self, indices: Any) -> _Batch:
        request = f"{self._prefix}b{self._batches}"
        self._batches += 1
        is_list = self._fetcher.auto_collation and isinstance(indices, list)
        self._samples = len(indices) if is_list else 1
        with _core.stage(f"{self._loader}_worker"), _core.request(request):
            with _core.span("loader_fetch") as span:
                data = self._fetcher.fetch(indices)
                span.set(items=self._samples)
            if self._worker is not None:
                _core.sent(self._loader)
        return _Batch(data, request)


@dataclasses.dataclass
class _WorkerStart:
    """The worker_init_fn. Only the worker's own copy of torch is changed."""

    epoch: _Epoch
    users: Callable[[int], object] | None

    def __call__(self, worker: int) -> None:
        kinds = importlib.import_module("torch.utils.data.dataloader")._DatasetKind
        create, pid = kinds.create_fetcher, os.getpid()
        dataset = importlib.import_module("torch.utils.data").get_worker_info().dataset

        # A persistent worker comes here for each epoch; a loader within the dataset comes too.
        def create_timed(kind: int, source: object, *more: object) -> object:
            fetcher = create(kind, source, *more)
            if source is not dataset or os.getpid() != pid:
                return fetcher
            timed = _TimedFetcher(fetcher, self.epoch, worker)
            self.epoch.number += 1
            return timed

        kinds.create_fetcher = staticmethod(create_timed)
        set_labels(loader_worker=worker)
        if self.users is not None:
            self.users(worker)


class _TimedIterator:
    """A step lasts from handing out a batch until the next is asked for."""

    _step: _core.Span | None = None

    def __init__(self, inner: Iterator[Any], loader: str, workers: int) -> None:
        self._inner, self._loader, self._has_workers = inner, loader, workers > 0
        self._first_batches = max(workers, 1)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_inner"), name)

    def __getstate__(self) -> Any:
        return self._inner.__getstate__()  # type: ignore[attr-defined,unused-ignore]

    def __iter__(self) -> "_TimedIterator":
        return self

    def __len__(self) -> int:
        return len(self._inner)  # type: ignore[arg-type]

    def _end_step(self) -> None:
        if self._step is not None:
            self._step.__exit__(None, None, None)
        self._step = None

    def __del__(self) -> None:
        # A program may keep an iterator long after its last step, so this end says nothing.
        if self._step is not None:
            self._step.set(items=0)
        self._end_step()

    def __next__(self) -> Any:
        self._end_step()
        self._first_batches -= 1
        waiting = "loader_start" if self._first_batches >= 0 else "loader_wait"
        with _core.span(waiting, stage=self._loader):
            batch = next(self._inner)
        if not isinstance(batch, _Batch):  # persistent workers that were started before
            batch = _Batch(batch, "")
        elif self._has_workers:
            _core.received(f"{self._loader}_worker", stage=self._loader, request_id=batch.request)
        self._step = _core.span("loader_step", stage=self._loader, request_id=batch.request)
        self._step.__enter__()
        return batch.data


def _find_rank() -> str | None:
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        set_labels(rank=distributed.get_rank())
        return str(distributed.get_rank())
    return os.environ.get("RANK") or os.environ.get("SLURM_PROCID")


@contextlib.contextmanager
def _starting_workers_with(loader: Any, epoch: _Epoch) -> Iterator[None]:
    users = loader.worker_init_fn
    loader.worker_init_fn = _WorkerStart(epoch, users)
    try:
        yield
    finally:
        loader.worker_init_fn = users


def _iterate(loader: Any, plain: Callable[[Any], Any]) -> Iterator[Any]:
    name = loader._hoptrace_name
    number = _epochs[name]
    _epochs[name] += 1
    rank = _find_rank()
    epoch = _Epoch(name, f"p{os.getpid()}" if rank is None else f"r{rank}/p{os.getpid()}", number)
    with _core.span("loader_start", stage=name), _starting_workers_with(loader, epoch):
        inner = plain(loader)
    if hasattr(inner, "_dataset_fetcher"):
        inner._dataset_fetcher = _TimedFetcher(inner._dataset_fetcher, epoch, None)
    return _TimedIterator(inner, name, loader.num_workers)


def _restore(plain: type, name: str, state: dict[str, Any]) -> object:
    loader: Any = object.__new__(_timed_class(plain, name))
    vars(loader).update(state)
    return loader


# The class has the name, since frameworks rebuild a loader as type(loader)(dataset, ...).
@functools.lru_cache(maxsize=64)
def _timed_class(plain: Any, name: str) -> type:
    members = {
        "_hoptrace_name": name,
        "__iter__": lambda loader: _iterate(loader, plain.__iter__),
        "__reduce__": lambda loader: (_restore, (plain, name, vars(loader))),
        "__module__": plain.__module__,
    }
    return type(plain)(plain.__name__, (plain,), members)  # type: ignore[no-any-return]


def _cannot_time(loader: Any) -> str | None:
    module = sys.modules.get("torch.utils.data.dataloader")
    if module is None or not isinstance(loader, module.DataLoader):
        return "it is not a torch.utils.data.DataLoader"
    if not hasattr(getattr(module, "_DatasetKind", None), "create_fetcher"):
        return "this version of torch fetches batches in a way that hoptrace does not know"
    if type(loader).__iter__ is not module.DataLoader.__iter__:
        return "it has an __iter__ of its own; instrument the plain DataLoader that it wraps"
    if type(loader)._get_iterator is not module.DataLoader._get_iterator:
        return "it has an iterator of its own"
    return None


def instrument(loader: _Loader, name: str | None = None) -> _Loader:
    """Has the loader record its work, and the training loop's waits and steps. Returns it.

    `name` tells loaders apart: "loader", "loader2" and so on by default. One that cannot be timed
    is left as it is, with a warning.
    """
    global _unnamed_loaders
    timed: Any = loader
    if hasattr(timed, "_hoptrace_name"):
        return loader
    if reason := _cannot_time(timed):
        warnings.warn(
            f"{type(loader).__name__} is not timed: {reason}", HoptraceWarning, stacklevel=2
        )
        return loader
    if name is None:
        _unnamed_loaders += 1
        name = "loader" + (str(_unnamed_loaders) if _unnamed_loaders > 1 else "")
    timed.__class__ = _timed_class(timed.__class__, str(name))
    return loader
