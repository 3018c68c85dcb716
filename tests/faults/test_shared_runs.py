"""Processes that share a run through event_recorder: races, kills, forks and rotation."""

import ast
import contextlib
import os
import select
import signal
import sqlite3
import sys
from pathlib import Path

import pytest
from product import PATIENCE_S, SHM, cli, column, pick, rows, value, view, wait_until, write_script

# Evaluates each line that it is sent, and prints the result.
MEMBER = """
    import ctypes, os, sys, threading, time
    from hoptrace.event_recorder import emit, get_recorder

    recorder = get_recorder()
    stop = recorder.stop
    spawns = []
    sys.addaudithook(lambda name, _: name == "subprocess.Popen" and spawns.append(1))
    emitted = 0

    def start(run="run", folder="."):
        return recorder.start(run, folder, "a")

    def tick(count=1):
        global emitted
        for emitted in range(emitted + 1, emitted + count + 1):
            emit(request_id="r", stage=None, event_name="tick", metadata={"n": emitted})
        return emitted

    def tick_during(function, *arguments):
        thread = threading.Thread(target=function, args=arguments)
        thread.start()
        while tick() and thread.is_alive():
            time.sleep(0.0001)
        return tick()

    def fork():
        "The child takes over the conversation, until it exits."
        return os.waitpid(pid, 0)[1] if (pid := os.fork()) else os.getpid()

    def fork_and_leave():
        return os._exit(0) if os.fork() else os.getpid()

    def await_switch_off(control):
        while os.path.exists(control):
            time.sleep(0)

    def has_children():
        try:
            return bool(os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT) or True)
        except ChildProcessError:
            return False

    for line in sys.stdin:
        print(repr(eval(line)), flush=True)
"""


def reply(process):
    line = process.stdout.readline()
    assert line, process.stderr.read()
    return ast.literal_eval(line)


def call(process, expression):
    process.order(expression)
    return reply(process)


def collectors():
    """Those that this test's processes have spawned, known by its folder."""
    folder = os.fsencode(os.getcwd())
    found = []
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            # Reading a command line holds on to the process's mappings, and to the locks that
            # they keep, which other tests expect a kill to release.
            if (path / "comm").read_bytes() != b"hoptrace\n" or os.readlink(path / "cwd") != "/":
                continue
            words = (path / "cmdline").read_bytes().split(b"\0")
            if any((word + b"/").startswith(b"--shared=" + folder + b"/") for word in words):
                found.append(int(path.name))
    return found


def shared_files(folder="."):
    status = os.stat(folder)
    return sorted(SHM.glob(f"hoptrace.private-{status.st_dev:x}-{status.st_ino:x}-*"))


def kill_collector(number=signal.SIGKILL):
    (pid,) = collectors()
    with os.fdopen(os.pidfd_open(pid)) as end:
        os.kill(pid, number)
        assert select.select([end], [], [], PATIENCE_S)[0]


def await_end(folder="."):
    wait_until(lambda: not collectors())
    assert shared_files(folder) == []
    assert [path.name for path in Path(folder).glob("trace*")] == ["trace.db"]


def stored(process, run="%", **options):
    return column(
        "SELECT json_extract(metadata, '$.n') FROM events WHERE pid = ? AND run_id LIKE ? "
        "ORDER BY 1",
        getattr(process, "pid", process),
        run,
        **options,
    )


def up_to(count):
    return list(range(1, count + 1))


@pytest.fixture
def member(start):
    script = write_script(MEMBER)
    started = []

    def member(*expressions):
        started.append(start(sys.executable, script, start_new_session=True))
        for expression in ("0", *expressions):
            call(started[-1], expression)
        return started[-1]

    yield member
    for process in started:
        process.kill()
    wait_until(lambda: not collectors())


def test_racing_starts_spawn_one_collector_which_ends_with_the_last_stop(member):
    members = [member() for _ in range(12)]
    for process in members:
        process.order("start(), tick(200), len(spawns)")
    replies = [reply(process) for process in members]
    assert {path for path, _, _ in replies} == {os.path.abspath("trace.db")}
    assert sum(spawns for _, _, spawns in replies) == len(collectors()) == 1
    for process in members[1:]:
        assert not call(process, "stop(), tick(), has_children()")[2]
    assert "still being recorded" in cli("info", ".").stderr
    call(members[0], "tick(), stop()")
    result = cli("sql", ".", "SELECT count(*) FROM events", "--format=csv")
    assert (result.stdout.split()[1], result.stderr) == ("2401", "")
    await_end()
    assert [stored(process) for process in members] == [up_to(201)] + [up_to(200)] * 11
    assert "died" not in cli("report", ".").stdout


def test_a_start_that_meets_the_ending_collector_gets_a_new_one(member):
    process = member("start()")
    control = str(shared_files()[0])
    for _ in range(5):
        call(process, f"tick(2000), stop(), await_switch_off({control!r}), start()")
    assert call(process, "tick(), stop(), len(spawns)")[::2] == (10_001, 6)
    await_end()
    assert stored(process) == up_to(10_001)
    assert column("SELECT run_id FROM runs") == ["run"]


def test_processes_that_come_and_go_between_two_runs_lose_nothing(member):
    members = [member() for _ in range(4)]
    for seed, process in enumerate(members):
        turn = f"start('ab'[(n + {seed}) % 2]), tick(10), stop(), time.sleep(n * {seed} % 5 / 50)"
        process.order(f"len([({turn}) for n in range(20)])")
    assert [reply(process) for process in members] == [20] * 4
    await_end()
    assert [stored(process) for process in members] == [up_to(200)] * 4
    assert rows("SELECT run_id, count(*) FROM events GROUP BY 1") == [("a", 400), ("b", 400)]


def test_stop_does_not_wait_for_the_collector(member):
    process = member("start()", "tick(5)")
    (collector,) = collectors()
    os.kill(collector, signal.SIGSTOP)
    try:
        assert call(process, "stop()")
    finally:
        os.kill(collector, signal.SIGCONT)
    assert view("info", "trace.db")["events"] == 5


def test_the_run_outlives_its_spawners_process_group_and_ends_with_the_last_death(member):
    spawner, other = member("start()", "tick(3)"), member("start()")
    os.killpg(spawner.pid, signal.SIGKILL)
    spawner.wait()
    late = member("start()", "tick(2)")
    assert call(other, "tick(4), len(spawns)")[1] == call(late, "len(spawns)") == 0
    other.kill()
    late.kill()
    await_end()
    assert [stored(process) for process in (spawner, other, late)] == list(map(up_to, (3, 4, 2)))
    assert value("SELECT ended_ns IS NOT NULL FROM runs")


def test_a_process_that_adopts_orphans_is_left_no_zombie(member):
    set_child_subreaper = 36
    process = member(f"ctypes.CDLL(None).prctl({set_child_subreaper}, 1, 0, 0, 0)", "start()")
    assert call(process, "has_children()")
    call(process, "stop()")
    wait_until(lambda: not call(process, "has_children()"))


@pytest.mark.parametrize("then", ["start(), tick(5), stop()", "tick(5), stop(), sys.exit()"])
def test_a_killed_collector_is_replaced_at_the_next_start_or_stop(member, then):
    process = member("start()", "tick(5)")
    kill_collector()
    call(process, "tick(5)")
    process.order(then)
    assert process.finish() == ""
    await_end()
    assert stored(process) == up_to(15)
    assert view("info", ".")["dropped"] == 0


@pytest.mark.parametrize("by", ["recover", "doctor", "the same run", "another run"])
def test_what_a_kill_of_everything_left_is_stored_later(member, by):
    process = member("start()")
    kill_collector()
    call(process, "tick(5)")
    process.finish(signal.SIGKILL, -signal.SIGKILL)
    name = shared_files()[0].name.removeprefix("hoptrace.")
    wait_until(lambda: pick(view("doctor", name)["channels"], "state") == [("orphaned",)])
    assert "hoptrace recover" in cli("info", ".").stderr
    if by == "recover":
        cli("recover", "trace.db")
    elif by == "doctor":
        cli("doctor", "--clean", name)
    else:
        member("start()" if by == "the same run" else "start('next')", "stop()")
    await_end()
    assert stored(process, "run") == up_to(5)


def test_doctor_leaves_a_members_file_that_is_in_use(member):
    process = member("start()")
    control, *_ = shared_files()
    kill_collector()
    cli("recover", "trace.db")
    cli("doctor", "--clean", control.name.removeprefix("hoptrace."))
    assert shared_files() == [Path(f"{control}@members")]
    call(process, "stop()")
    await_end()


def test_a_terminated_collector_ends_the_run_until_the_next_start(member):
    process = member("start()", "tick(2)")
    kill_collector(signal.SIGTERM)
    await_end()
    assert call(process, "tick(), recorder.is_active(), recorder.active_run_id()")[1:] == (0, None)
    call(process, "start(), tick(), stop()")
    await_end()
    assert stored(process) == [1, 2, 4]


def test_a_forked_child_is_recorded_and_its_stop_is_its_own(member):
    parent = member("start()")
    child = call(parent, "fork()")
    call(parent, "tick(2), stop(), tick()")
    call(parent, "os._exit(0)")
    call(parent, "tick(3), stop()")
    await_end()
    assert (stored(child), stored(parent)) == (up_to(2), up_to(3))


def test_a_forked_child_keeps_the_run_going_only_if_it_starts_too(member):
    process = member("start()")
    child = call(process, "fork_and_leave()")
    await_end()
    assert not call(process, "recorder.is_active()")
    call(process, "start(), tick()")
    grandchild = call(process, "fork()")
    call(process, f"start(), os.kill({child}, 9)")
    wait_until(lambda: call(process, "os.getppid()") != child)
    assert "still being recorded" in cli("info", ".").stderr
    call(process, "tick(), stop()")
    await_end()
    assert (stored(child), stored(grandchild)) == ([1], [2])


@pytest.mark.parametrize("last", ["old", "new"])
def test_two_runs_in_one_folder_end_up_in_one_trace(member, last):
    old, new = member("start('old')", "tick()"), member("start('old')", "tick()")
    count = call(new, "tick_during(start, 'new')")
    call(old, "tick()")
    wait_until(lambda: view("info", ".")["events"] == count + 2)
    assert "in parts beside it" in cli("info", "trace.db").stderr
    call(new if last == "old" else old, "stop()")
    wait_until(lambda: len(collectors()) == 1)
    assert view("info", ".")["events"] == count + 2
    call(old if last == "old" else new, "stop()")
    assert pick([view("info", "trace.db")], "events", "dropped") == [(count + 2, 0)]
    await_end()
    assert stored(old, "old") == [1, 2]
    assert stored(new, "old") + stored(new, "new") == up_to(count)
    assert count in stored(new, "new")
    assert column("SELECT run_id FROM requests ORDER BY 1") == ["new", "old"]
    assert "died" not in cli("report", ".").stdout


def test_rotation_to_another_folder_leaves_the_others_in_the_old_run(member):
    stays, moves = member("start('old', 'one')"), member("start('old', 'one')", "tick()")
    call(moves, "start('new', 'two'), tick(), stop()")
    call(stays, "tick(), stop()")
    await_end("one")
    await_end("two")
    assert [stored(process, "old", trace="one/trace.db") for process in (stays, moves)] == [[1]] * 2
    assert stored(moves, "new", trace="two/trace.db") == [2]


def test_a_new_run_leaves_a_killed_collectors_members_recording(member):
    old = member("start('old')", "tick()")
    kill_collector()
    new = member("start('new')", "tick()")
    kill_collector()
    for process in (new, old):
        process.order("tick(), stop(), sys.exit()")
        process.finish()
    await_end()
    assert stored(old, "old") == stored(new, "new") == [1, 2]


def test_a_part_that_outlasts_its_move_is_not_stored_twice(member):
    old, new = member("start('old')"), member("start('new')", "tick(3)", "stop()")
    wait_until(lambda: len(collectors()) == 1)
    (part,) = Path().glob("trace.part-*")
    content = part.read_bytes()
    call(old, "stop()")
    await_end()
    part.write_bytes(content)
    call(old, "start('later'), stop()")
    await_end()
    assert stored(new) == up_to(3)


def test_a_reader_of_the_trace_does_not_keep_a_run_from_starting(member):
    process = member("start('one')", "tick()", "stop()")
    await_end()
    with contextlib.closing(sqlite3.connect("trace.db", isolation_level=None)) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM runs").fetchall()
        call(process, "start('two'), tick()")
    call(process, "stop()")
    await_end()
    assert stored(process) == [1, 2]


def test_a_start_that_fails_leaves_nothing(member):
    Path("trace.db").write_text("precious")
    members = [member() for _ in range(4)]
    for process in members:
        process.order("start()")
    for process in members:
        assert "OSError: hoptrace: " in process.finish(status=1)
    await_end()
