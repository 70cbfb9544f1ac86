"""``gpurec info``."""

import os
import platform

from .. import __version__
from ..backend import format_size, resources, select_engine
from ..backend.cuda import runtime
from .common import print_message

_PACKAGES = (
    "numpy scipy numba xarray netCDF4 pandas matplotlib cupy cupy-cuda12x cupy-cuda13x "
    "scikit-learn statsmodels igraph distributed zarr"
)


def info() -> None:
    """Show the backend, the device and the versions, and why the GPU is not in use."""
    from importlib import metadata

    problem = runtime.probe_device()
    if problem:
        gpu = f"not in use: {problem}"
    else:
        gpu = f"{runtime.get_device_name()}, {format_size(runtime.get_free_memory())} free"
    backend = select_engine("auto", work=float("inf")).name
    if forced := os.environ.get("GPUREC_BACKEND"):
        backend += f" (GPUREC_BACKEND={forced})"
    installed = {(d.name or "").lower(): d.version for d in metadata.distributions()}
    versions = (f"{p} {installed[p.lower()]}" for p in _PACKAGES.split() if p.lower() in installed)
    print_message(f"gpurec    {__version__} on Python {platform.python_version()}")
    print_message(f"backend   {backend}")
    print_message(f"GPU       {gpu}")
    print_message(
        f"CPU       {resources.count_usable_cores()} cores, "
        f"{format_size(resources.get_free_memory())} free"
    )
    print_message(f"kernels   {runtime.get_kernel_directory()}")
    print_message(f"packages  {', '.join(versions)}")
