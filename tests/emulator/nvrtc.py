"""Compilation with NVRTC, which needs no driver, and the resources that each kernel uses."""

import io
import re
from typing import NamedTuple
from unittest import mock

from cupy.cuda import compiler

from gpurec.backend.cuda import runtime
from gpurec.core.arithmetic import ceil_div

KB = 1024
REGISTERS = 64 * KB
# A multiprocessor's resident threads, resident blocks and shared bytes, by compute capability.
ARCHITECTURES = {
    75: (1024, 16, 64 * KB),
    80: (2048, 32, 164 * KB),
    86: (1536, 16, 100 * KB),
    89: (1536, 24, 100 * KB),
    90: (2048, 32, 228 * KB),
    100: (2048, 32, 228 * KB),
    120: (1536, 24, 100 * KB),
}
_USAGE_PATTERNS = (
    "Used {} registers",
    "{} bytes smem",
    "{} bytes spill stores",
    "{} bytes stack frame",
)


class Usage(NamedTuple):
    """A compiled kernel's registers a thread, static shared bytes, and bytes in local memory."""

    registers: int
    shared: int
    spilled: int
    stack: int

    def compute_occupancy(self, architecture, threads, dynamic_shared):
        """Return the fraction of a multiprocessor's threads that are resident; 0 if none fit."""
        max_threads, max_blocks, max_shared = ARCHITECTURES[architecture]
        warps = ceil_div(threads, 32)
        registers = warps * 256 * ceil_div(self.registers, 8)  # granted 256 at a time
        shared = self.shared + dynamic_shared + (KB if architecture >= 80 else 0)  # the system's
        block_limits = (
            REGISTERS // registers,
            max_shared // max(shared, 1),
            max_threads // 32 // warps,
        )
        return min(max_blocks, *block_limits) * warps * 32 / max_threads


def compile_instances(source, names, architecture):
    """Return the usage of each named instance, compiled with the options that CuPy would use."""
    log = io.StringIO()
    options = (*runtime.OPTIONS, "-ftz=true", "--ptxas-options=-v")
    # CuPy asks the driver for the current device even when it is told the architecture.
    target = (f"-arch=sm_{architecture}", "cubin")
    with mock.patch.object(compiler, "_get_arch_for_options_for_nvrtc", return_value=target):
        _, mangled = compiler.compile_using_nvrtc(
            source, options, name_expressions=list(names), log_stream=log
        )
    _, *parts = re.split(r"Compiling entry function '(\w+)'", log.getvalue())
    reports = dict(zip(parts[::2], parts[1::2], strict=True))
    return {name: _parse_usage(reports[mangled[name]]) for name in names}


def _parse_usage(report):
    matches = (re.search(pattern.format(r"(\d+)"), report) for pattern in _USAGE_PATTERNS)
    return Usage(*(int(match[1]) if match else 0 for match in matches))


def find_kernel_names(source):
    """Return the names of the `__global__` functions in `source`."""
    code = re.sub(r"//.*|__launch_bounds__\((?:[^()]|\([^()]*\))*\)", "", source)
    return set(re.findall(r"__global__\s+void\s+(\w+)", code))
