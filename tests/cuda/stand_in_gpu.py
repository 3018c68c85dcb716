"""The stand-in CUDA, for the scripts of tests, and how tests run those."""

import ctypes
import enum
import json
import os
import sys
import textwrap
import types
from pathlib import Path

from either_gpu import MS, Streams

FOLDER = Path(
    os.environ.get("HOPTRACE_BUILD", Path(__file__).parents[2] / "build/main"), "tests/cuda"
)
HOUR = 3_600_000 * MS
DRIFT = 1 + 80e-6


def toolkit():
    options = json.loads((FOLDER.parents[1] / "meson-info/intro-buildoptions.json").read_text())
    return Path(next(option["value"] for option in options if option["name"] == "cuda"))


def environment(**more):
    path = os.pathsep.join([os.environ["PYTHONPATH"], str(Path(__file__).parent)])
    return {**os.environ, "PYTHONPATH": path, "LD_LIBRARY_PATH": str(FOLDER), **more}


def script(source):
    prelude = "import os, time, hoptrace\nfrom hoptrace import cuda\nfrom stand_in_gpu import *\n"
    Path("script.py").write_text(prelude + textwrap.dedent(source), encoding="utf-8")
    return sys.executable, "script.py"


class Count(enum.IntEnum):
    WAITS = 0
    EVENTS_MADE = 1
    EVENTS_ALIVE = 2
    IMPORTS = 3
    CONTEXTS = 4
    MAIN_THREAD_QUERIES = 5
    RUNTIME_RECORDS = 6
    MEASUREMENTS = 7


class Gpu(Streams):
    def __init__(self, device=0):
        self.runtime = ctypes.CDLL("libcudart.so.13")
        self.driver = ctypes.CDLL("libcuda.so.1")
        self.driver.stand_in_launch.argtypes = [ctypes.c_void_p, ctypes.c_int64]
        self.driver.stand_in_launch.restype = self.driver.stand_in_count.restype = ctypes.c_int64
        if device is not None:
            self.use(device)

    def use(self, device):
        assert self.runtime.cudaSetDevice(device) == 0

    def launch(self, duration_ns, stream=0):
        """Returns when the kernel starts, by time.monotonic_ns()."""
        return self.driver.stand_in_launch(stream, duration_ns)

    def context(self):
        handle = ctypes.c_void_p()
        self.driver.cuCtxGetCurrent(ctypes.byref(handle))
        return handle.value

    def count(self, what):
        return self.driver.stand_in_count(int(what))


def pretend_torch(current):
    """`current` is a list that holds the current stream's handle and device."""

    def current_stream(device=None):
        return types.SimpleNamespace(cuda_stream=current[0], device_index=current[1])

    cuda = types.SimpleNamespace(is_initialized=lambda: True, current_stream=current_stream)
    sys.modules["torch"] = types.SimpleNamespace(cuda=cuda)
    return sys.modules["torch"]


def start_through_the_driver():
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    driver.cuInit(0)
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    driver.cuCtxSetCurrent(context)
