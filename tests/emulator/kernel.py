"""Mocks of CuPy's RawModule and RawKernel, which run the real source on the CPU.

Every launch runs twice: forwards with each array starting at a guard page, then backwards with
each ending at one. The results must agree. Sums of floating-point atomics may differ by rounding.
A file whose results are meant to come in any order says so in a comment that starts "Unordered:".
"""

import ctypes
import functools
import math
import mmap
import re
import threading

import numpy as np

from . import build, counting
from .arrays import check_current_device, ndarray
from .build import KernelError

GRID_LIMITS = (2**31 - 1, 65535, 65535)
BLOCK_LIMITS = (1024, 1024, 64)
MAX_THREADS = 1024
# The default shared memory of a kernel, and the maximum on the smallest supported GPU (sm_75).
DEFAULT_SHARED_BYTES, MAX_SHARED_BYTES = 48 * 1024, 64 * 1024
GUARD_BYTES = 2**26
POISON = 0xFF

_SCALARS = {
    "bool": "?",
    "char": "i1",
    "signed char": "i1",
    "unsigned char": "u1",
    "short int": "i2",
    "short unsigned int": "u2",
    "int": "i4",
    "unsigned int": "u4",
    "long int": "i8",
    "long unsigned int": "u8",
    "long long int": "i8",
    "long long unsigned int": "u8",
    "float": "f4",
    "double": "f8",
}
_WIDE_ACCESS = re.compile(r"\b(u?(char|short|int|longlong)|float|double)[24]\b|_cast<|\*\)")
_launch_lock = threading.RLock()


class _Launch(ctypes.Structure):
    _fields_ = (
        ("kernel", ctypes.c_void_p),
        ("arguments", ctypes.c_void_p),
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared", ctypes.c_void_p * 4),
        ("backwards", ctypes.c_bool),
        ("added_floats", ctypes.c_bool),
    )


@functools.cache
def _allocate_guarded(slot, size):
    """Return `size` bytes between two guard regions that fault on access, one buffer per `slot`."""
    mapping = np.frombuffer(mmap.mmap(-1, size + 2 * GUARD_BYTES, mmap.MAP_PRIVATE), np.uint8)
    for guard in (mapping[:GUARD_BYTES], mapping[-GUARD_BYTES:]):
        address, length = ctypes.c_void_p(guard.ctypes.data), ctypes.c_size_t(GUARD_BYTES)
        assert ctypes.CDLL(None).mprotect(address, length, 0) == 0
    return mapping[GUARD_BYTES:-GUARD_BYTES]


def _align_to_guard(slot, size, offset, alignment, at_end):
    """Return `size` bytes as near a guard region as `alignment` allows, and the poisoned gap."""
    buffer = _allocate_guarded(slot, max(2**16, 1 << (size + alignment).bit_length()))
    gap = (-offset - size if at_end else offset) % alignment
    start = len(buffer) - gap - size if at_end else gap
    padding = buffer[start + size :] if at_end else buffer[:start]
    padding[:] = POISON
    return buffer[start : start + size], padding


def _merge_regions(arrays):
    """Return the memory of `arrays` as byte views, with overlapping views merged."""
    merged = []
    for start, stop in sorted((a.ctypes.data, a.ctypes.data + a.nbytes) for a in arrays if a.size):
        if merged and start < merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], stop)
        else:
            merged.append([start, stop])
    return [
        np.frombuffer((ctypes.c_char * (stop - start)).from_address(start), np.uint8)
        for start, stop in merged
    ]


def _find_copy(array, regions, copies):
    """Return the bytes of `array` within the `copies` of `regions`."""
    for region, copy in zip(regions, copies, strict=True):
        if 0 <= (start := array.ctypes.data - region.ctypes.data) < len(region):
            return copy[start : start + array.nbytes]
    return None


def _are_close(first, second):
    finite = np.abs(first[np.isfinite(first)])
    tolerance = 256 * np.finfo(first.dtype).eps * finite.max(initial=0)
    return np.allclose(first, second, rtol=0, atol=tolerance, equal_nan=True)


class RawModule:
    def __init__(self, *, code, options=(), name_expressions=()):
        self._code, self._names = code, name_expressions

    def get_function(self, name):
        if name not in self._names:
            raise KernelError(f"{name} is not among the module's name expressions")
        with _launch_lock:
            return RawKernel(self._code, name)


class RawKernel:
    max_dynamic_shared_size_bytes = DEFAULT_SHARED_BYTES

    def __init__(self, source, name):
        self.name, self._source = name, source
        self._library = build.load_kernel_library(source, name)
        parameter_list = re.search(r"= \{(.*)\}", self._library.kernel_signature().decode())[1]
        self._parameters = [word.strip() for word in parameter_list.split(",") if word]
        self._static = [self._library.kernel_shared(end) for end in (False, True)]
        # Keeping wide loads aligned leaves up to 15 bytes before a guard, so it is not the default.
        self._alignment = 16 if _WIDE_ACCESS.search(source) else 1
        self._shapes_seen = set()

    def __call__(self, grid, block, args, *, shared_mem=0):
        grid, block = ((*shape, 1, 1)[:3] for shape in (grid, block))
        self._check_shape(grid, block, shared_mem)
        self._check_arguments(args)
        check_current_device(arg for arg in args if isinstance(arg, ndarray))
        counting.record_launch(self.name)
        if counting.should_skip_kernels():
            return
        arrays = {i: arg._host for i, arg in enumerate(args) if isinstance(arg, ndarray)}
        regions = _merge_regions(arrays.values())
        with _launch_lock:
            launch = _Launch(grid=grid, block=block)
            first = [copy.copy() for copy in self._run_pass(launch, args, regions, shared_mem)]
            launch.backwards = True
            second = self._run_pass(launch, args, regions, shared_mem)
            if "// Unordered:" not in self._source:
                self._compare_runs(arrays, regions, first, second, launch.added_floats)
            for region, result in zip(regions, second, strict=True):
                region[:] = result
            if (shape := (math.prod(block), shared_mem)) not in self._shapes_seen:
                self._shapes_seen.add(shape)
                build.record_launch(self._source, self.name, *shape)

    def _check_condition(self, condition, message):
        if not condition:
            raise KernelError(f"{self.name}: {message}")

    def _check_shape(self, grid, block, shared):
        sizes = zip(grid + block, GRID_LIMITS + BLOCK_LIMITS, strict=True)
        is_valid = (
            all(0 < size <= limit for size, limit in sizes) and math.prod(block) <= MAX_THREADS
        )
        self._check_condition(is_valid, f"no GPU launches the grid {grid} of blocks {block}")
        allowed = min(self.max_dynamic_shared_size_bytes, MAX_SHARED_BYTES)
        self._check_condition(shared <= allowed, f"{shared} bytes of shared memory are too many")

    def _check_arguments(self, args):
        count = len(self._parameters)
        self._check_condition(len(args) == count, f"takes {count} arguments, not {len(args)}")
        for index, (arg, declaration) in enumerate(zip(args, self._parameters, strict=True)):
            element = re.sub(r"\b(const|volatile|__restrict__)\b|\*", "", declaration).strip()
            if "*" not in declaration:
                is_valid = isinstance(arg, np.generic) and arg.dtype == _SCALARS[element]
            elif isinstance(arg, ndarray):
                # Vectors, structures and void may alias any dtype.
                is_valid = arg.flags.c_contiguous and arg.dtype == _SCALARS.get(element, arg.dtype)
            else:
                is_valid = arg is None
            description = f"{type(arg).__name__} of {getattr(arg, 'dtype', 'no dtype')}"
            self._check_condition(
                is_valid, f"argument {index} ({description}) does not match `{declaration}`"
            )

    def _run_pass(self, launch, args, regions, shared_bytes):
        """Run the kernel on guarded copies of `regions`, and return the copies."""
        buffers = [
            _align_to_guard(
                slot, len(region), region.ctypes.data, self._alignment, launch.backwards
            )
            for slot, region in enumerate(regions)
        ]
        copies = [copy for copy, _ in buffers]
        for copy, region in zip(copies, regions, strict=True):
            copy[:] = region
        values = [np.array(self._convert_argument(arg, regions, copies)) for arg in args]
        pointers = np.array([value.ctypes.data for value in values], np.uintp)
        shared, gap = _align_to_guard("shared", shared_bytes, 0, self._alignment, launch.backwards)
        start = shared.ctypes.data if shared_bytes else 0
        launch.shared = (*self._static, start, start + shared_bytes)
        launch.kernel = ctypes.cast(self._library.kernel_call, ctypes.c_void_p)
        launch.arguments = pointers.ctypes.data
        failure = build.load_scheduler().run_launch(ctypes.byref(launch))
        self._check_condition(not failure, failure.decode())
        gaps = [gap, *(gap for _, gap in buffers)]
        self._check_condition(all((gap == POISON).all() for gap in gaps), "write out of bounds")
        return copies

    @staticmethod
    def _convert_argument(arg, regions, copies):
        if isinstance(arg, np.generic):
            return arg
        empty = arg is None or arg.size == 0  # CuPy gives an empty array a null pointer
        return np.uintp(0 if empty else _find_copy(arg._host, regions, copies).ctypes.data)

    def _compare_runs(self, arrays, regions, first, second, added_floats):
        for index, array in arrays.items():
            if array.size:
                forward, backward = (
                    _find_copy(array, regions, copies) for copies in (first, second)
                )
                is_equal = np.array_equal(forward, backward)
                if not is_equal and added_floats and array.dtype.kind == "f":
                    is_equal = _are_close(forward.view(array.dtype), backward.view(array.dtype))
                self._check_condition(
                    is_equal, f"argument {index} depends on the order of the threads"
                )
