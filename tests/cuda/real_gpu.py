"""A real GPU, for the scripts of tests. It has what the stand-in's class has in common with one."""

import ctypes
import os

MS = 1_000_000


class Gpu:
    def __init__(self):
        self.kernels = ctypes.CDLL(os.environ["KERNELS"])
        self.runtime = self.kernels  # symbols are looked up in what it links, too
        for launch in (self.kernels.launch, self.kernels.launch_and_watch):
            launch.argtypes = [ctypes.c_int64, ctypes.c_void_p]
        self.kernels.launch_and_watch.restype = ctypes.c_int64
        self.launch_and_watch(0)  # loads the module, and maps the flag
        self.synchronize()

    def stream(self, blocking=False):
        handle = ctypes.c_void_p()
        assert self.runtime.cudaStreamCreateWithFlags(ctypes.byref(handle), int(not blocking)) == 0
        return handle.value

    def launch(self, duration_ns, stream=0):
        self.kernels.launch(duration_ns, stream)

    def launch_and_watch(self, duration_ns, stream=0):
        """Waits until the kernel runs, and returns when that was, by time.monotonic_ns()."""
        return self.kernels.launch_and_watch(duration_ns, stream)

    def launch_failure(self, stream=0):
        self.kernels.launch_failure(ctypes.c_void_p(stream))

    def is_busy(self, stream=0):
        return self.runtime.cudaStreamQuery(ctypes.c_void_p(stream)) == 600

    def synchronize(self, stream=0):
        assert self.runtime.cudaStreamSynchronize(ctypes.c_void_p(stream)) == 0

    def begin_capture(self, stream):
        assert self.runtime.cudaStreamBeginCapture(ctypes.c_void_p(stream), 0) == 0

    def end_capture(self, stream):
        graph = ctypes.c_void_p()
        assert self.runtime.cudaStreamEndCapture(ctypes.c_void_p(stream), ctypes.byref(graph)) == 0
