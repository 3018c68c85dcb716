"""What scripts on the stand-in and on a real GPU have in common."""

import ctypes

MS = 1_000_000

# The script's sender runs in a child, which is forked before either starts CUDA.
PAIR = """
        import multiprocessing
        here, there = multiprocessing.Pipe()
        def start(function):
            def run():
                hoptrace.set_stage("talker")
                with hoptrace.request("r"):
                    function(Gpu())
            child = multiprocessing.get_context("fork").Process(target=run, daemon=True)
            child.start()
            hoptrace.set_stage("vocoder")
            return child
        def refusal(ticket, stream=None):
            try:
                cuda.receive(ticket, "talker", stream)
            except cuda.CudaError as error:
                return str(error)
"""


class Streams:
    """Through `self.runtime`, the libcudart that a subclass has loaded."""

    def stream(self, blocking=False):
        handle = ctypes.c_void_p()
        assert self.runtime.cudaStreamCreateWithFlags(ctypes.byref(handle), int(not blocking)) == 0
        return handle.value

    def synchronize(self, stream=0):
        assert self.runtime.cudaStreamSynchronize(ctypes.c_void_p(stream)) == 0

    def begin_capture(self, stream):
        assert self.runtime.cudaStreamBeginCapture(ctypes.c_void_p(stream), 0) == 0

    def end_capture(self, stream):
        graph = ctypes.c_void_p()
        assert self.runtime.cudaStreamEndCapture(ctypes.c_void_p(stream), ctypes.byref(graph)) == 0
