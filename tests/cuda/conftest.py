"""These tests need the CUDA toolkit's headers. Only in CI is it a fault to lack them."""

import os

from product import BUILD

if not (BUILD / "tests/cuda/libcuda.so.1").exists() and not os.environ.get("CI"):
    collect_ignore_glob = ["test_*.py"]
