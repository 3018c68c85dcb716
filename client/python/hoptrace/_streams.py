"""Turns what users call a CUDA stream into its handle, and the device if that is a default one."""

import sys
from typing import Any

_CURRENT_DEVICE = -1
_PER_THREAD_STREAM = 2
_LOWEST_ADDRESS = 4096  # CUDA follows any other handle as a pointer


def _current() -> tuple[int, int]:
    """Never imports torch, nor starts CUDA."""
    torch = sys.modules.get("torch")
    if torch is None or not hasattr(torch, "cuda") or not torch.cuda.is_initialized():
        return 0, _CURRENT_DEVICE
    try:  # what torch's own compiled code calls: it builds no Stream
        device = torch._C._cuda_getDevice()
        return torch._C._cuda_getCurrentRawStream(device), device
    except AttributeError:
        return locate(torch.cuda.current_stream())


def locate(stream: Any) -> tuple[int, int]:
    if stream is None:
        return _current()
    if type(stream) is int and (0 <= stream <= _PER_THREAD_STREAM or stream >= _LOWEST_ADDRESS):
        return stream, _CURRENT_DEVICE
    if hasattr(stream, "cuda_stream"):  # torch
        return stream.cuda_stream, stream.device_index
    if hasattr(stream, "stream_id") and stream.device.type == "cuda":  # torch.Stream, of any device
        keys = {key: getattr(stream, key) for key in ("stream_id", "device_index", "device_type")}
        return locate(sys.modules["torch"].cuda.Stream(**keys))
    if hasattr(stream, "ptr") and hasattr(stream, "device_id"):  # CuPy
        return stream.ptr, stream.device_id
    if hasattr(stream, "__cuda_stream__"):
        protocol = stream.__cuda_stream__
        return (protocol() if callable(protocol) else protocol)[1], _CURRENT_DEVICE
    if type(stream).__name__ in ("c_void_p", "cudaStream_t", "CUstream"):  # ctypes, cuda-python
        return (stream.value or 0) if hasattr(stream, "value") else int(stream), _CURRENT_DEVICE
    raise TypeError(f"{stream!r} is no CUDA stream; give a torch or CuPy stream, or a handle")
