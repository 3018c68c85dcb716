"""The toolkit is for the tests alone."""

import json
from pathlib import Path

import pytest
from product import BUILD_PATIENCE_S, ROOT, run


@pytest.mark.heavy
def test_without_it_the_build_has_both_libraries_and_leaves_out_only_these_tests():
    words = ["meson", "setup", ROOT, "build", "-Dcuda=/no/toolkit", "-Dtests=enabled"]
    assert "no CUDA toolkit in /no/toolkit" in run(*words).stdout
    commands = json.loads(Path("build/compile_commands.json").read_text())
    assert not [
        row for row in commands if "toolkit" in row["command"] or "stand_in/" in row["file"]
    ]
    run("ninja", "-C", "build", "client/libhoptrace-nvtx.so", timeout=BUILD_PATIENCE_S)
    assert "hoptrace_cuda_begin" in run("nm", "-D", "build/client/libhoptrace.so.0").stdout
    assert "libcuda" not in run("ldd", "build/client/libhoptrace-nvtx.so").stdout
