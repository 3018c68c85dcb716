"""A real GPU, for the scripts of tests."""

import ctypes
import os

from either_gpu import Streams


class Gpu(Streams):
    def __init__(self):
        self.kernels = ctypes.CDLL(os.environ["KERNELS"])
        self.runtime = self.kernels  # symbols are looked up in what it links, too
        for launch in (self.kernels.launch, self.kernels.launch_and_watch):
            launch.argtypes = [ctypes.c_int64, ctypes.c_void_p]
        self.kernels.launch_and_watch.restype = ctypes.c_int64
        self.launch_and_watch(0)  # loads the module, and maps the flag
        self.synchronize()

    def launch(self, duration_ns, stream=0):
        self.kernels.launch(duration_ns, stream)

    def launch_and_watch(self, duration_ns, stream=0):
        """Waits until the kernel runs, and returns when that was, by time.monotonic_ns()."""
        return self.kernels.launch_and_watch(duration_ns, stream)

    def launch_failure(self, stream=0):
        self.kernels.launch_failure(ctypes.c_void_p(stream))
