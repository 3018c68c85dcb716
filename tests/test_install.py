"""Installs the product as its users do, and runs it away from the source tree."""

import json
import os
import re
import shlex
import sys
from pathlib import Path

import pytest
from product import (
    BUILD,
    BUILD_PATIENCE_S,
    CLEAN,
    ROOT,
    column,
    pip_install,
    record,
    rows,
    run,
    value,
)

pytestmark = pytest.mark.heavy


def test_the_library_exports_its_header_and_nothing_else():
    header = "".join(path.read_text() for path in ROOT.glob("client/hoptrace*.h"))
    declared = re.findall(r"^HOPTRACE_API [^(;]*?(hoptrace_\w+)[(;]", header, re.MULTILINE)
    symbols = run("nm", "-D", "--defined-only", BUILD / "client/libhoptrace.so").stdout.split()[
        2::3
    ]
    assert sorted(symbols) == [
        "HOPTRACE_0.1",
        *sorted(f"{name}@@HOPTRACE_0.1" for name in declared),
    ]


def test_c_and_cpp_programs_build_against_the_installed_library(tmp_path):
    run(
        "meson",
        "setup",
        ROOT,
        "build",
        f"--prefix={tmp_path}/usr",
        "--libdir=lib",
        "-Dtests=disabled",
        "-Dcuda=/no/toolkit",
    )
    run("meson", "install", "-C", "build", timeout=BUILD_PATIENCE_S)
    environment = {**CLEAN, "PKG_CONFIG_PATH": "usr/lib/pkgconfig", "LD_LIBRARY_PATH": "usr/lib"}
    Path("user.cc").write_text(
        "#include <hoptrace_cuda.h>\n"
        'int main() { auto name = hoptrace_intern("cpp"); auto attr = hoptrace_int(name, 1);\n'
        "hoptrace_end(hoptrace_begin(name, nullptr), 0, &attr, 1);\n"
        "hoptrace_cuda_end(hoptrace_cuda_begin(name, nullptr, nullptr), 0, &attr, 1); }\n"
    )
    example = ROOT / "docs/examples/two_stages.c"
    for compiler, static in (
        (["cc", example], []),
        (["cc", "-static", example], ["--static"]),
        (["c++", "-Wall", "-Wextra", "-pedantic", "-Werror", "user.cc"], []),
    ):
        flags = run("pkg-config", "--cflags", "--libs", *static, "hoptrace", env=environment).stdout
        run(*compiler, *shlex.split(flags), "-o", "user")
        run("usr/bin/hoptrace", "record", "./user", env=environment)
    assert rows("SELECT name, count(*) FROM spans GROUP BY 1") == [("cpp", 2), ("search", 16)]
    run("usr/bin/hoptrace", "record", "--nvtx", BUILD / "tests/cuda/nvtx-user", "marks", env=CLEAN)
    assert value("SELECT count(*) FROM events WHERE event_name = 'plain'") == 1


def test_pip_gives_the_typed_package_and_the_program():
    run(sys.executable, "-m", "venv", "venv")
    pip_install("venv/bin/python")
    example = ROOT / "docs/examples/pipeline.py"
    run("venv/bin/hoptrace", "record", "venv/bin/python", example, env=CLEAN)
    script = "import hoptrace; print(len(hoptrace.open('trace.db').requests()))"
    assert run("venv/bin/python", "-c", script, env=CLEAN).stdout == "60\n"

    script = "import hoptrace\nwith hoptrace.cuda.span('no GPU'): pass"
    for words in (["venv/bin/python", "-c", script], [BUILD / "tests/cuda/nvtx-user", "fork"]):
        run("venv/bin/hoptrace", "record", "-o", "gpu.db", "--nvtx", *words, env=CLEAN)
    assert rows("SELECT name, device FROM spans ORDER BY start_ns", trace="gpu.db") == [
        (name, None) for name in ("no GPU", "around", "child")
    ]

    Path("user.py").write_text("import hoptrace\nhoptrace.open('t').hops(by=1)\n")
    check = ["mypy", "--strict", "--python-executable=venv/bin/python", example, "user.py"]
    errors = run(*check, env=CLEAN, status=1).stdout.splitlines()[:-1]
    assert [error.split(":")[:2] for error in errors] == [["user.py", "2"]]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_each_span_of_a_dataloader_appears_once_under_its_workers_pid(torch_environment, method):
    example = ROOT / "docs/examples/dataloader.py"
    record(os.environ["HOPTRACE_TORCH_PYTHON"], example, method, env=torch_environment)
    assert dict(rows("SELECT name, count(duration_ns) FROM spans GROUP BY 1")) == {
        **dict.fromkeys(["load", "decode", "spectrum"], 256),
        **dict.fromkeys(["collate", "wait", "step"], 16),
        "epoch": 1,
    }
    # The loader deals its batches of 16 to the workers in turn.
    assert rows(
        "SELECT json_extract(metadata, '$.index'), json_extract(labels, '$.worker') "
        "FROM spans JOIN processes USING (pid) WHERE name = 'load' ORDER BY 1"
    ) == [(index, index // 16 % 4) for index in range(256)]
    assert column(
        "SELECT DISTINCT ppid FROM processes JOIN spans USING (pid) WHERE stage = 'loader'"
    ) == [value("SELECT pid FROM spans WHERE name = 'epoch'")]
    assert rows("SELECT count(DISTINCT pid), sum(dropped) FROM processes") == [(5, 0)]
    assert json.loads(value("SELECT DISTINCT metadata FROM spans WHERE name = 'spectrum'")) == {
        "features": {
            "__tensor_summary__": True,
            "type": "Tensor",
            "shape": [126],
            "dtype": "torch.float32",
            "device": "cpu",
        }
    }
