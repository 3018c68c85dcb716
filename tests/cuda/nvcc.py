"""Compiles what runs on a real GPU."""

from product import BUILD, BUILD_PATIENCE_S, ROOT, run
from stand_in_gpu import toolkit


def nvcc(source, output, *options):
    """Built for another GPU, a kernel loads only if the driver is as new as the toolkit."""
    run(
        *(toolkit() / "bin/nvcc", "-arch=native", "-O2", ROOT / source, "-o", output, *options),
        f"-Xlinker=-rpath={BUILD}/client:{toolkit()}/lib64",
        timeout=BUILD_PATIENCE_S,
    )
    return output


def program(source, runtime):
    options = (f"--cudart={runtime}", f"-I{ROOT}/client", f"-L{BUILD}/client", "-lhoptrace")
    return nvcc(source, "./program", *options)


def kernels(library):
    return nvcc("tests/cuda/kernels.cu", library, "--cudart=shared", "-shared", "-Xcompiler=-fPIC")
