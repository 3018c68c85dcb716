"""The installs that CI has no time for; `./dev release-check` fetches their tools and runs them."""

import os
import shutil
from pathlib import Path

import pytest
from newcomer import arrive, repair
from product import BUILD_PATIENCE_S, CLEAN, ROOT, pick, run, strict_json, view

SYSROOT = ROOT / "build/aarch64"
LIBRARIES = f"{SYSROOT}/usr/lib/aarch64-linux-gnu:{SYSROOT}/lib/aarch64-linux-gnu"
QEMU = ["qemu-aarch64", "-L", str(SYSROOT), "-E", f"LD_LIBRARY_PATH={LIBRARIES}"]
# No exe_wrapper, which shows that the build runs nothing that it has compiled.
CROSS_FILE = f"""
[binaries]
c = 'aarch64-linux-gnu-gcc'
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
pkgconfig = 'pkg-config'

[built-in options]
c_args = ['-isystem{SYSROOT}/usr/include', '-isystem{SYSROOT}/usr/include/aarch64-linux-gnu']
c_link_args = ['-L{SYSROOT}/usr/lib/aarch64-linux-gnu', '-Wl,-rpath-link,{LIBRARIES}']

[properties]
sys_root = '{SYSROOT}'
pkg_config_libdir = ['{SYSROOT}/usr/lib/aarch64-linux-gnu/pkgconfig']

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
"""


@pytest.fixture
def user(monkeypatch):
    with arrive(monkeypatch) as newcomer:
        yield newcomer


def test_aarch64_passes_the_ring_tests_and_records_under_qemu():
    Path("cross.ini").write_text(CROSS_FILE)
    options = ["--cross-file=cross.ini", "-Dtests=enabled", "-Dwerror=true", "-Ddebug=false"]
    run("meson", "setup", ROOT, "build", *options, "-Dcuda=/no/toolkit", env=CLEAN)
    tests = [f"tests/test_{name}" for name in ("ring", "ring_model", "record", "timebase")]
    targets = [*tests, "tests/two_stages", "tools/hoptrace", "tools/manual/hoptrace.1"]
    run("sh", "-c", 'ninja --quiet -k0 -C build "$@" >&2', "sh", *targets, timeout=BUILD_PATIENCE_S)
    for test in tests:
        assert "PASSED" in run(*QEMU, f"build/{test}", timeout=BUILD_PATIENCE_S).stderr
    program = [*QEMU, "build/tools/hoptrace"]
    run(*program, "record", "--", *QEMU, "build/tests/two_stages")
    hops = strict_json(run(*program, "hops", "trace.db", "--format=json").stdout)
    assert pick(hops, "src", "dst", "count") == [("producer", "consumer", 8)]
    assert view("hops", "trace.db") == hops


def test_pip_installs_from_a_git_url_with_clang(user):
    user.environment["CC"] = "clang"
    user.install("venv", f"git+file://{user.home}/source")
    user.record_and_report("venv")


@pytest.mark.parametrize("version", os.environ["HOPTRACE_PYTHONS"].split())
def test_the_sdist_and_a_repaired_wheel_work_with_another_python(user, version):
    # A copy, because the checkout may be closed to that user.
    shutil.copytree(ROOT / f"build/python{version}", "python", symlinks=True)
    user.python = user.home / "python/bin/python"
    user.install("from-sdist", user.make_sdist())
    user.record_and_report("from-sdist")
    (wheel,) = user.home.glob(".cache/pip/wheels/**/hoptrace-*.whl")
    assert f"-cp{version.replace('.', '')}-" in wheel.name
    user.install("from-wheel", repair(wheel))
    user.record_and_report("from-wheel")
