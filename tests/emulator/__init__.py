"""Checks of the CUDA path that need no GPU; docs/contributing.md says what they can detect.

- kernel.py runs the real kernels, built by g++ against cuda.h.
- namespace.py and arrays.py mock CuPy, and reject what it rejects.
- counting.py counts launches, synchronisations and transfers.
- nvrtc.py compiles every instance that has run, for every supported GPU.
"""

import contextlib
import importlib.util
import shutil
import sys


def find_missing_requirement():
    """Return what the emulator lacks on this machine, or "" if it can run."""
    if sys.platform != "linux" or shutil.which("g++") is None:
        return "the CUDA emulator needs Linux and g++"
    if "cupy" not in sys.modules and importlib.util.find_spec("cupy") is None:
        return 'the CUDA emulator needs CuPy: pip install ".[test,emulator]"'
    return ""


def _install_module(module):
    sys.modules["cupy"] = module
    # xarray remembers the array type that it found under this name.
    if compat := sys.modules.get("xarray.namedarray.pycompat"):
        compat._cached_duck_array_modules.pop("cupy", None)


@contextlib.contextmanager
def emulate_cupy():
    """Inside the block, importing CuPy imports the mock, with an empty device."""
    from . import device
    from .namespace import strict_cupy

    real = sys.modules["cupy"]
    device.memory.reset_allocations()
    _install_module(strict_cupy)
    try:
        with device.Device(0):
            yield strict_cupy
    finally:
        _install_module(real)
