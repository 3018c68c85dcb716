"""A worker's shared memory is overwritten. The offsets are those of docs/formats.md."""

import mmap
import random
import signal
import sqlite3
import struct

import pytest
from product import SHM, cli, rows, ticks, value, wait_until

TICK_BYTES = 40
HEAD, RETIRED, TAIL = 128, 136, 256


def overwrite(path, offset, data):
    with path.open("r+b", buffering=0) as file:
        file.seek(offset)
        file.write(data)


def word_at(path, offset):
    return struct.unpack_from("Q", path.read_bytes(), offset)[0]


@pytest.fixture
def scene(collect, worker, channel, io):
    """A stopped collector, and two workers with 100 ticks each that it has not drained."""

    class Scene:
        collector = collect(io)
        collector.stop()
        scribbler = worker()
        scribbler.ask(100)
        (ring,) = SHM.glob(f"hoptrace.{channel}@*.r*")
        bystander = worker()
        bystander.ask(100)

        def finish(self):
            """Returns the scribbler's ticks and its count of drops."""
            self.collector.send_signal(signal.SIGCONT)
            self.bystander.ask(100)
            self.collector.finish(signal.SIGTERM)
            assert ticks(f"pid = {self.bystander.pid}") == list(range(200))
            assert value("SELECT dropped FROM processes WHERE pid = ?", self.bystander.pid) == 0
            return (
                ticks(f"pid = {self.scribbler.pid}"),
                value("SELECT dropped FROM processes WHERE pid = ?", self.scribbler.pid),
            )

    return Scene()


def test_overwritten_records_are_set_aside_and_counted_exactly(scene):
    overwrite(scene.ring, mmap.PAGESIZE + 30 * TICK_BYTES, b"\xff" * 400)
    scene.collector.send_signal(signal.SIGCONT)
    wait_until(lambda: value("SELECT count(*) FROM losses") > 0)
    scene.scribbler.ask(100)
    assert scene.finish() == ([*range(30), *range(100, 200)], 70)
    assert value("SELECT count FROM losses WHERE cause = 'damaged'") == 70


@pytest.mark.parametrize("seed", range(4))
def test_the_books_balance_whatever_is_written_over_the_records(scene, seed):
    rng = random.Random(seed)
    for _ in range(40):
        at = rng.randrange(100) * TICK_BYTES + rng.randrange(4 * (seed > 0), TICK_BYTES)
        overwrite(
            scene.ring, mmap.PAGESIZE + at, bytes([rng.choice([0, 1, 6, rng.randrange(256)])])
        )
    _, dropped = scene.finish()
    assert (
        0
        < dropped
        == 100 - value("SELECT stored FROM processes WHERE pid = ?", scene.scribbler.pid)
    )


@pytest.mark.parametrize("filler", [b"\0", b"\1", b"\xff"])
def test_an_overwritten_header_costs_nothing_if_the_worker_goes_on(scene, filler):
    overwrite(scene.ring, 0, filler * mmap.PAGESIZE)
    scene.scribbler.ask(100)
    assert scene.finish() == (list(range(200)), 0)


@pytest.mark.parametrize("change", [8, 5 * TICK_BYTES, 1 << 24, -TICK_BYTES])
def test_a_head_that_is_slightly_off_is_an_unknown_loss_and_no_invention(scene, change):
    overwrite(scene.ring, HEAD, struct.pack("Q", word_at(scene.ring, HEAD) + change))
    assert scene.finish() == ([], None)


def test_a_ring_is_not_taken_for_retired_or_drained_by_accident(scene):
    overwrite(scene.ring, RETIRED, struct.pack("Q", 1))
    overwrite(scene.ring, TAIL, struct.pack("Q", word_at(scene.ring, HEAD)))
    scene.collector.send_signal(signal.SIGCONT)
    wait_until(lambda: len(ticks()) == 200)
    scene.scribbler.ask(100)
    assert scene.finish() == (list(range(200)), 0)


def test_an_overwritten_control_segment_is_put_right(collect, worker, channel, io):
    collector = collect(io)
    first = worker()
    first.ask(100)
    wait_until(lambda: len(ticks()) == 100)
    control = SHM / f"hoptrace.{channel}"
    collector.stop()
    overwrite(control, 0, bytes(control.stat().st_size))
    collector.send_signal(signal.SIGCONT)
    wait_until(lambda: value("SELECT count(*) FROM losses") > 0)
    second = worker()
    assert first.ask(100)
    assert second.ask(100)
    collector.finish(signal.SIGTERM)
    assert ticks(f"pid = {first.pid}") == list(range(200))
    assert ticks(f"pid = {second.pid}") == list(range(100))
    assert rows("SELECT pid, cause, count FROM losses") == [(None, "channel_damaged", None)]


def test_a_damaged_batch_in_the_spool_is_counted(collect, worker, io, tmp_path):
    collector = collect(io)
    process = worker()
    lock = sqlite3.connect("trace.db", isolation_level=None, timeout=60)
    lock.execute("BEGIN IMMEDIATE")
    process.ask(100)
    (segment,) = tmp_path.glob("trace.db-spool/*.spool")
    last_tick = struct.pack("=Hq", 8, 99)
    wait_until(lambda: last_tick in segment.read_bytes())
    collector.finish(signal.SIGKILL, status=-9)
    lock.close()
    overwrite(segment, segment.read_bytes().index(struct.pack("=Hq", 8, 77)), b"\7")
    cli("recover", "trace.db")
    assert 77 not in ticks()
    assert rows("SELECT stored + dropped FROM processes") == [(100,)]
