"""The measure of an NVTX range, with and without hoptrace to hear it."""

from harness import BUILD, Result, medians, record, require_whole, run

USER = BUILD / "tests/cuda/nvtx-user"
RANGES = 15 * 2 * 20_000  # its rounds, their ways of naming, and the ranges of each


def ranges(folder, options):
    trace = folder / "nvtx.db"
    heard = medians(record(trace, USER, "cost", options=["--nvtx", "--on-full=wait"]).output, 2)
    require_whole(trace, spans=RANGES)
    unheard = medians(run(USER, "cost").output, 2)
    for name, ns in heard.items():
        yield Result(
            f"NVTX push and pop, {name}", f"{ns:.1f} ns", f"no tool {unheard[name]:.1f} ns"
        )
