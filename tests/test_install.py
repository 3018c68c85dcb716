"""Installs the product as its users do, and runs it away from the source tree."""

import json
import os
import re
import shlex
import shutil
import signal
from pathlib import Path

import pytest
from newcomer import EXAMPLE, PYTHON, arrive, repair
from otlp import Receiver, own_settings  # noqa: F401
from product import (
    BUILD,
    BUILD_PATIENCE_S,
    CLEAN,
    ROOT,
    column,
    record,
    rows,
    run,
    value,
)

pytestmark = pytest.mark.heavy

NVTX_USER = BUILD / "tests/cuda/nvtx-user"
# What manylinux lets a wheel take from the system.
EVERYWHERE = {"libc", "libm", "libdl", "librt", "libpthread", "libz"}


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


@pytest.fixture
def user(monkeypatch):
    with arrive(monkeypatch) as newcomer:
        yield newcomer


def test_c_and_cpp_programs_build_against_the_library_that_clang_installs(user):
    options = [f"--prefix={user.home}/usr", "--libdir=lib", "-Dtests=disabled", "-Ddebug=false"]
    user.run("meson", "setup", "source", "build", "-Dcuda=/no/toolkit", *options, CC="clang")
    user.run("meson", "install", "-C", "build")
    for path in (
        "man/man1/hoptrace.1",
        "bash-completion/completions/hoptrace",
        "zsh/site-functions/_hoptrace",
    ):
        assert "timeline" in Path("usr/share", path).read_text()
    variables = {"PKG_CONFIG_PATH": "usr/lib/pkgconfig", "LD_LIBRARY_PATH": "usr/lib"}
    Path("user.cc").write_text(
        "#include <hoptrace_cuda.h>\n"
        'int main() { auto name = hoptrace_intern("cpp"); auto attr = hoptrace_int(name, 1);\n'
        "hoptrace_end(hoptrace_begin(name, nullptr), 0, &attr, 1);\n"
        "hoptrace_cuda_end(hoptrace_cuda_begin(name, nullptr, nullptr), 0, &attr, 1); }\n"
    )
    example = "source/docs/examples/two_stages.c"
    for compiler, static in (
        (["cc", example], []),
        (["cc", "-static", example], ["--static"]),
        (["c++", "-Wall", "-Wextra", "-pedantic", "-Werror", "user.cc"], []),
    ):
        flags = user.run("pkg-config", "--cflags", "--libs", *static, "hoptrace", **variables)
        user.run(*compiler, *shlex.split(flags), "-o", "user")
        user.run("usr/bin/hoptrace", "record", "./user", **variables)
    user.run("usr/bin/hoptrace", "record", "--nvtx", shutil.copy(NVTX_USER, user.home), "marks")
    assert rows("SELECT name, count(*) FROM spans GROUP BY 1") == [("cpp", 2), ("search", 16)]
    assert value("SELECT count(*) FROM events WHERE event_name = 'plain'") == 1


def test_a_subproject_needs_nothing_but_a_compiler():
    """With clang; the manual's test builds one with gcc."""
    Path("subprojects").mkdir()
    Path("subprojects/hoptrace").symlink_to(ROOT)
    shutil.copy(ROOT / "docs/examples/two_stages.c", ".")
    Path("meson.build").write_text(
        "project('user', 'c')\n"
        "executable('shared', 'two_stages.c', dependencies: dependency('hoptrace'))\n"
        "executable('static', 'two_stages.c', dependencies: dependency('hoptrace', static: true))\n"
    )
    run("meson", "setup", "build", env={**CLEAN, "PKG_CONFIG_LIBDIR": "/nowhere", "CC": "clang"})
    run("ninja", "-C", "build", "shared", "static", timeout=BUILD_PATIENCE_S)
    for kind in ("shared", "static"):
        assert ("libhoptrace" in run("ldd", f"build/{kind}").stdout) == (kind == "shared")
        record(f"build/{kind}")
    assert rows("SELECT name, count(*) FROM spans GROUP BY 1") == [("search", 16)]


def test_a_build_that_lacks_libraries_names_all_their_packages():
    environment = {**CLEAN, "PKG_CONFIG_LIBDIR": "/nowhere", "CMAKE": "/nowhere"}
    said = run("meson", "setup", ROOT, "build", env=environment, status=1).stdout
    packages = re.search("ERROR: .*: apt install (.*)", said)[1].split()
    assert {"libmsgpack-dev", "libsqlite3-dev", "liburing-dev"} <= set(packages)


def check_gpu_spans(user, folder):
    program, trace = f"{folder}/bin/hoptrace", f"{folder}/gpu.db"
    script = "import hoptrace\nwith hoptrace.cuda.span('no GPU'): pass"
    nvtx_user = shutil.copy(NVTX_USER, user.home)
    for words in ([f"{folder}/bin/python", "-c", script], [nvtx_user, "fork"]):
        user.run(program, "record", "-o", trace, "--nvtx", *words)
    assert rows("SELECT name, device FROM spans ORDER BY start_ns", trace=trace) == [
        (name, None) for name in ("no GPU", "around", "child")
    ]


def check_types(folder):
    Path("user.py").write_text("import hoptrace\nhoptrace.open('t').hops(by=1)\n")
    check = ["mypy", "--strict", f"--python-executable={folder}/bin/python", EXAMPLE, "user.py"]
    errors = run(*check, env=CLEAN, status=1).stdout.splitlines()[:-1]
    assert [error.split(":")[:2] for error in errors] == [["user.py", "2"]]


def check_that_it_stands_alone(user, folder):
    (packages,) = user.home.glob(f"{folder}/lib/*/site-packages")
    carried = sorted(path.name for path in packages.glob("hoptrace.libs/*"))
    assert re.fullmatch(r"libmsgpack\S+ libsqlite3\S+ liburing\S+", " ".join(carried))
    for path in (packages / "hoptrace/hoptrace", *packages.glob("hoptrace/*.so*")):
        for name, place in re.findall(r"(\w+)\S* => (\S+)", user.run("ldd", path)):
            assert name in EVERYWHERE or Path(place).resolve().is_relative_to(packages), path
    status = user.run(f"{folder}/bin/hoptrace", "record", "cat", "/proc/self/status")
    assert not int(re.search(r"SigIgn:\s*(\w+)", status)[1], 16) & 1 << signal.SIGPIPE - 1


def check_the_services(user, folder, start, channel):
    """These load their libraries from the system, beside those that the wheel carries."""
    program, trace = f"{folder}/bin/hoptrace", f"{folder}/service.db"
    collector = user.start(start, program, "collect", "--channel", channel, "-o", trace)
    collector.await_message("recording channel")
    user.run(f"{folder}/bin/python", EXAMPLE, HOPTRACE_CHANNEL=channel)
    assert re.search(rf"^{channel} +recording ", user.run(program, "doctor", channel), re.MULTILINE)
    collector.finish(signal.SIGTERM)
    assert "vocoder" in user.run(program, "top", trace)
    server = user.start(start, program, "serve", trace, "--listen=0")
    server.await_message("its metrics at")
    server.finish(signal.SIGTERM)
    with Receiver() as receiver:
        user.run(program, "ship", trace, "--otlp", receiver.open().url)
        assert sum(span.kind == "request" for span in receiver.spans()) == 60


def test_the_sdist_and_the_repaired_wheel_give_the_package_and_the_program(user, start, channel):
    """One test, so that all of it shares one build."""
    user.pip("wheel", user.make_sdist())
    (wheel,) = user.home.glob("*.whl")
    repaired = repair(wheel)
    for folder, requirement in (("from-sdist", wheel), ("from-wheel", repaired)):
        user.install(folder, requirement)
        user.record_and_report(folder)
        check_gpu_spans(user, folder)
    check_that_it_stands_alone(user, "from-wheel")
    check_types("from-wheel")
    check_the_services(user, "from-wheel", start, channel)

    user.run(PYTHON, "-m", "venv", "--without-pip", "--system-site-packages", "open")
    user.pip("--python=open/bin/python", "install", "--user", repaired)
    user.record_and_report(".local", python="open/bin/python")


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
