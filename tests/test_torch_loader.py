"""hoptrace.torch.instrument on real DataLoaders, with planted bottlenecks."""

import os
from pathlib import Path

import pytest
from product import ROOT, cli, column, pick, record, rows, run, value, view, write_script

pytestmark = pytest.mark.heavy

PRELUDE = """
    import os, pickle, sys, time
    import torch
    import hoptrace.torch
    from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info

    class Numbers(Dataset):
        def __init__(self, count, seconds=0):
            self.count, self.seconds = count, seconds
        def __len__(self):
            return self.count
        def __getitem__(self, index):
            assert get_worker_info() is None or get_worker_info().dataset is self
            with hoptrace.span("load"):
                with hoptrace.span("decode"):
                    time.sleep(self.seconds)
                return {"index": index, "noise": torch.rand(1)}

    class Stream(IterableDataset):
        def __iter__(self):
            info = get_worker_info()
            return iter(range(info.id, 22, info.num_workers) if info else range(22))

    def greet(worker):
        hoptrace.mark("greeted")
"""


@pytest.fixture
def train(torch_environment):
    def train(body, *launcher):
        script = write_script(PRELUDE + '\n    if __name__ == "__main__":' + body)
        # torchrun then meets through files, and its ranks talk over loopback.
        local = {"GLOO_SOCKET_IFNAME": "lo", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
        python = os.environ["HOPTRACE_TORCH_PYTHON"]
        return record(python, *launcher, script, env=torch_environment | local)

    return train


@pytest.mark.parametrize(
    "options",
    [
        "num_workers=0",
        "num_workers=2, multiprocessing_context='fork'",
        "num_workers=2, multiprocessing_context='fork', persistent_workers=True",
        "num_workers=2, multiprocessing_context='spawn', persistent_workers=True",
    ],
)
@pytest.mark.parametrize(
    ("dataset", "batches"), [("Numbers(22), shuffle=True", 6), ("Stream()", 6)]
)
def test_the_loader_gives_the_same_batches_and_each_is_followed(train, options, dataset, batches):
    train(f"""
        def epochs(wrap):
            torch.manual_seed(1)
            loader = wrap(DataLoader({dataset}, batch_size=4, worker_init_fn=greet, {options}))
            assert isinstance(loader, DataLoader)
            found = repr([list(loader) for _ in range(2)])
            assert loader.worker_init_fn is greet
            return found
        assert epochs(hoptrace.torch.instrument) == epochs(lambda loader: loader)
    """)
    workers = 0 if options.endswith("=0") else 2
    steps = column("SELECT request_id FROM spans WHERE name = 'loader_step' ORDER BY 1")
    assert len(set(steps)) == len(steps) == 2 * batches
    assert {request.split("/")[2] for request in steps} == {"e0", "e1"}
    assert steps == column(
        "SELECT request_id FROM spans WHERE name = 'loader_fetch' AND items ORDER BY 1"
    )
    assert steps == column("SELECT request_id FROM spans WHERE name = 'loader_collate' ORDER BY 1")
    assert column("SELECT request_id FROM hops WHERE duration_ns > 0 ORDER BY 1") == (
        steps if workers else []
    )
    assert value("SELECT count(*) - count(duration_ns) FROM spans") == 0
    assert value("SELECT count(*) > 0 FROM events WHERE event_name = 'greeted'") == bool(workers)
    assert pick(view("loader", "trace.db"), "loader", "batches", "workers") == [
        ("loader", 12, workers)
    ]
    assert sum(row["items"] for row in view("loader", "trace.db", "--show=workers")) == 44


def test_the_example_names_its_planted_bottleneck(torch_environment):
    example = ROOT / "docs/examples/starved_loader.py"
    record(os.environ["HOPTRACE_TORCH_PYTHON"], example, env=torch_environment)
    verdict = cli("loader", "trace.db").stdout
    assert verdict.startswith("train: starved")
    assert "% of making a batch is decode\n" in verdict
    (rank,) = view("loader", "trace.db")
    ((waited, stepped),) = rows(
        "SELECT sum(duration_ns * (name != 'loader_step')), "
        "sum(duration_ns * (name = 'loader_step')) FROM spans WHERE stage = 'train'"
    )
    assert rank["wait_share"] == pytest.approx(waited / (waited + stepped), abs=1e-4)
    assert rank["workers_needed"] > 2
    steps = view("loader", "trace.db", "--show=steps")
    fetched = value("SELECT sum(duration_ns) FROM spans WHERE name = 'loader_fetch'")
    assert sum(row["self_ms"] for row in steps if row["within"] == "fetch") == pytest.approx(
        fetched / 1e6
    )
    assert ("step", "forward", 40) in pick(steps, "within", "name", "count")


def test_under_torchrun_the_slow_rank_is_named(train):
    train(
        """
        rank = int(os.environ["RANK"])
        torch.distributed.init_process_group(
            "gloo", f"file://{os.getcwd()}/group", rank=rank, world_size=2
        )
        slow = rank == 1
        loader = DataLoader(Numbers(40, 0.03 if slow else 0), batch_size=2, num_workers=1)
        for _ in hoptrace.torch.instrument(loader, "train"):
            time.sleep(0.01)
            torch.distributed.all_reduce(torch.ones(1))
        torch.distributed.destroy_process_group()
        """,
        *("-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"),
        *("--rdzv-conf=store_type=file", "--rdzv-endpoint=rendezvous", "--local-addr=127.0.0.1"),
    )
    assert pick(view("loader", "trace.db"), "rank", "batches", "holds_back") == [
        (0, 20, False),
        (1, 20, True),
    ]
    assert "rank 1 waits for data" in cli("loader", "trace.db").stdout
    assert value("SELECT count(DISTINCT request_id) FROM hops") == 40


def test_breaks_errors_pickles_and_odd_loaders(train):
    messages = train("""
        loader = hoptrace.torch.instrument(DataLoader(Numbers(9), batch_size=None), "one")
        assert hoptrace.torch.instrument(loader) is loader
        for _ in loader:
            break
        hoptrace.mark("after")
        assert len(iter(loader)) == len(list(pickle.loads(pickle.dumps(loader)))) == 9
        assert len(list(type(loader)(loader.dataset, batch_size=3))) == 3
        broken = DataLoader(Numbers(4, "no time"), num_workers=1)
        broken = hoptrace.torch.instrument(broken, "broken")
        try:
            list(broken)
        except TypeError:
            hoptrace.mark("raised")
        assert hoptrace.torch.instrument([1]) == [1]
    """).stderr
    assert "list is not timed: it is not a torch.utils.data.DataLoader" in messages
    assert column("SELECT event_name FROM events ORDER BY timestamp_ns") == ["after", "raised"]
    first_end = "SELECT min(start_ns + duration_ns) FROM spans WHERE name = 'loader_step'"
    assert value(first_end) < value("SELECT min(timestamp_ns) FROM events")
    assert pick(view("loader", "trace.db"), "loader", "batches") == [("one", 13), ("broken", 0)]
    assert value("SELECT count(*) FROM spans WHERE name = 'loader_step' AND items = 0") == 1


def test_without_a_collector_the_loader_just_works(torch_environment):
    script = write_script(
        PRELUDE
        + """
    print(sum(map(len, hoptrace.torch.instrument(DataLoader(Stream(), 4, num_workers=2)))))
    """
    )
    assert run(os.environ["HOPTRACE_TORCH_PYTHON"], script, env=torch_environment).stdout == "22\n"
    assert [path.name for path in Path().iterdir()] == ["script.py"]
