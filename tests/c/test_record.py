"""The record command stands in for the command that it runs."""

import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest
from product import HOPTRACE, SHM, WORKER, cli, column, run, ticks, wait_until


def test_streams_and_exit_status_pass_through():
    result = cli("record", "sh", "-c", "cat; echo oops >&2; exit 7", input="hello", status=7)
    assert result.stdout == "hello"
    assert result.stderr.startswith("oops\nhoptrace: trace.db has 0 events")
    assert "nothing was recorded" in result.stderr


def test_the_command_gets_no_extra_descriptor_and_the_same_signal_settings():
    def ignore_some():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    for command in (["ls", "/proc/self/fd"], ["grep", "^Sig[BI]", "/proc/self/status"]):
        plain = run(*command, preexec_fn=ignore_some).stdout
        assert cli("record", "--", *command, preexec_fn=ignore_some).stdout == plain


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1])
def test_a_signal_reaches_the_command_and_record_dies_as_it_did(start, io, number):
    process = start(HOPTRACE, "record", io, "--", WORKER, "obey")
    assert process.ask(5)
    process.send_signal(number)
    assert process.wait(60) == -number
    assert ticks() == [0, 1, 2, 3, 4]


def test_ctrl_c_reaches_the_command_once():
    script = "trap 'echo >>hits' INT; echo ready; "
    script += "while [ ! -e hits ] && ((SECONDS < 60)); do sleep .05; done; sleep .3"
    terminal, device = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), device)
    command = ["setsid", "--ctty", "--wait", HOPTRACE, "record", "bash", "-c", script]
    with subprocess.Popen(command, **streams) as process:
        assert b"ready" in os.read(terminal, 100)
        os.write(terminal, b"\x03")
    os.close(terminal)
    os.close(device)
    assert process.returncode == 0
    assert Path("hits").read_text() == "\n"


def test_it_ends_with_its_command_though_a_descendant_lingers():
    os.mkfifo("orders")
    script = f"{WORKER} obey <orders >answers 2>&1 & echo $HOPTRACE_CHANNEL; "
    script += "until [ -s answers ]; do sleep .01; done"
    orders = os.open("orders", os.O_RDWR)
    os.write(orders, b"3\n")
    channel = cli("record", "sh", "-c", script).stdout.strip()
    os.write(orders, b"3\n")
    wait_until(lambda: Path("answers").read_text() == "on\noff\n")
    os.close(orders)
    run(WORKER, "every_call", env={**os.environ, "HOPTRACE_CHANNEL": channel})
    assert ticks() == [0, 1, 2]
    assert not list(SHM.glob(f"hoptrace.{channel}*"))


def test_an_existing_trace_gains_a_run():
    for _ in range(3):
        cli("record", WORKER, "every_call")
    assert column("SELECT count(*) FROM events GROUP BY run_id") == [5, 5, 5]
    assert (
        column("SELECT s.run_id = p.run_id FROM spans s JOIN spans p ON p.id = s.parent_id")
        == [1] * 6
    )


def test_a_command_that_cannot_run_leaves_no_trace():
    Path("plain").touch()
    assert "no-such: command not found" in cli("record", "no-such", status=127).stderr
    assert "Permission denied" in cli("record", "./plain", status=126).stderr
    assert os.listdir() == ["plain"]


def test_a_trace_that_cannot_be_written_stops_it_before_the_command():
    Path("notes.txt").write_text("my notes, " * 100)
    for path, cause in (("notes.txt", "not a hoptrace trace"), ("no/t.db", "No such file")):
        assert cause in cli("record", "-o", path, "touch", "ran", status=1).stderr
    assert os.listdir() == ["notes.txt"]
    assert Path("notes.txt").read_text() == "my notes, " * 100
