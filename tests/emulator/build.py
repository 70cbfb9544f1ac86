"""Builds of kernels with g++, cached on disk, and the record of which ones have run."""

import ctypes
import functools
import hashlib
import os
import re
import subprocess
from pathlib import Path

SOURCE_DIRECTORY = Path(__file__).parent
CACHE = SOURCE_DIRECTORY.parents[1] / ".emulator-cache"

# Fortified jumps refuse to change stacks.
COMMON_FLAGS = [
    "-std=c++17",
    "-shared",
    "-fPIC",
    "-U_FORTIFY_SOURCE",
    "-fcf-protection=none",
    "-pipe",
]
KERNEL_FLAGS = [
    *("-O1", "-fno-strict-aliasing", "-fno-gnu-unique", "-nostartfiles", "-Wl,-Bsymbolic"),
    *("-march=native", "-fexpensive-optimizations", "-ffp-contract=fast"),  # fuse, as a GPU does
    "-fsanitize=alignment,bounds-strict,shift-exponent,signed-integer-overflow",
    "-fsanitize-undefined-trap-on-error",
    *("-Werror=return-type", "-include", "cuda.h"),
]
_DYNAMIC_SHARED = re.compile(
    r"extern\s+(?:__align__\(\d+\)\s+)?__shared__\s+(?:__align__\(\d+\)\s+)?([^;]+?)\s+(\w+)\[\];"
)


class KernelError(AssertionError):
    """A kernel or its launch did something that would be wrong on a GPU."""


def hash_text(text):
    return hashlib.sha256(text.encode()).hexdigest()[:24]


@functools.cache
def _hash_toolchain():
    """Hash what a build depends on besides its source: headers, compiler and processor."""
    command = ["g++", "-march=native", "-dM", "-E", "-xc++", os.devnull]
    macros = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    headers = [path.read_text(encoding="utf-8") for path in sorted(SOURCE_DIRECTORY.glob("*.h"))]
    return hash_text("".join([*sorted(macros.splitlines()), *headers]))


def _build_library(source, flags):
    path = CACHE / "builds" / f"{hash_text(f'{_hash_toolchain()} {flags} {source}')}.so"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")  # other test processes share the cache
        command = [
            "g++",
            *COMMON_FLAGS,
            *flags,
            f"-I{SOURCE_DIRECTORY}",
            "-xc++",
            "-",
            "-o",
            partial,
        ]
        process = subprocess.run(command, input=source, capture_output=True, encoding="utf-8")
        if process.returncode:
            raise KernelError(f"g++ cannot build the kernel:\n{process.stderr[:4000]}")
        partial.replace(path)
    return str(path)


@functools.cache
def load_scheduler():
    """Load the library that runs launches. Kernels find its symbols when they are loaded."""
    source = (SOURCE_DIRECTORY / "scheduler.cpp").read_text(encoding="utf-8")
    library = ctypes.CDLL(_build_library(source, ["-O2"]), ctypes.RTLD_GLOBAL)
    library.run_launch.restype = ctypes.c_char_p
    return library


def load_kernel_library(source, name):
    """Build and load the instance `name` of a kernel in `source`."""
    load_scheduler()
    source = _DYNAMIC_SHARED.sub(r"\1* const \2 = (\1*)emulator::current->dynamic_shared;", source)
    source = re.sub(r"\bstatic\s+__shared__", "__shared__", source)
    library = ctypes.CDLL(_build_library(f"{source}\nEMULATOR_EXPORT({name})\n", KERNEL_FLAGS))
    library.kernel_signature.restype = ctypes.c_char_p
    library.kernel_shared.restype = ctypes.c_void_p
    return library


def record_launch(source, name, threads, shared_bytes):
    """Record that an instance ran. The record expires when the source changes."""
    directory = CACHE / "launched" / hash_text(source)
    directory.mkdir(parents=True, exist_ok=True)
    with open(directory / f"{os.getpid()}.tsv", "a", encoding="utf-8") as file:
        file.write(f"{name}\t{threads}\t{shared_bytes}\n")


def read_launch_records(source):
    """Return the maximum threads and dynamic shared bytes of each launched instance of `source`."""
    largest = {}
    for path in (CACHE / "launched" / hash_text(source)).glob("*.tsv"):
        for line in path.read_text(encoding="utf-8").splitlines():
            name, *sizes = line.split("\t")
            largest[name] = tuple(map(max, largest.get(name, (0, 0)), map(int, sizes)))
    return dict(sorted(largest.items()))
