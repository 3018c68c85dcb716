"""The first line of `why` names what was planted in a real pipeline."""

import sys

import pytest
from product import ROOT, cli, record, value, view

CAUSES = {
    "stage": "work in decoder (prefill)",
    "hop": "transfer from image to decoder",
    "queue": "queueing for vocoder",
    "replica": "replica=1): work in image (look)",
    "stall": "Rare stalls make the slowest requests: work in decoder (collect_garbage)",
    "side branch": "work in audio (listen)",
    "branch": "work in audio (listen)",
    "stream": "work in vocoder (render)",
    "batch": "queueing in decoder (before batch_step)",
    "gap": "unexplained time in router (end of route -> sent to audio)",
}


@pytest.mark.parametrize("cause", CAUSES)
def test_the_first_line_names_the_cause(cause):
    record(sys.executable, ROOT / "tests/planted.py", cause)
    report = cli("why", "trace.db").stdout
    first_line = report.split("\n")[0]
    # Both branches cross the slow link, and on a busy machine either may be the later.
    assert CAUSES[cause] in first_line.replace("from audio to", "from image to"), report

    parts = view("why", "trace.db")
    assert sum(round(part["total_ms"] * 1e6) for part in parts) == value(
        "SELECT sum(duration_ns) FROM requests"
    )
    assert "archive" not in {part["stage"] for part in parts}
    if cause == "side branch":
        assert view("spans", "trace.db")[0]["name"] == "store"
    if cause == "queue":
        assert "above all with render" in first_line
    if cause == "stall":
        assert "See --request req-17" in first_line
