"""The emulated GPUs: their memory, and the parts of `cupy.cuda` that gpurec uses."""

import threading
import types
import weakref

import numpy as np

from . import counting

COUNT = 2
DEFAULT_MEMORY = 8 * 2**30


class OutOfMemoryError(MemoryError):
    """What CuPy's allocator raises."""


class Memory:
    """Counts the bytes of live device arrays. A test may set `size`, and read `peak`."""

    def __init__(self):
        self._live = {}
        self.reset_allocations()

    def reset_allocations(self):
        self._live.clear()
        self.size, self.peak = DEFAULT_MEMORY, 0

    @property
    def used(self):
        return sum(size for size, *_ in list(self._live.values()))

    def track_allocation(self, array):
        """Count the allocation of `array` until it is freed, and return its device's index."""
        array = get_allocation(array)
        key = id(array)
        if key not in self._live:
            size = array.nbytes if array.base is None else 0
            total = self.used + size
            if total > self.size:
                raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
            finalizer = weakref.ref(array, lambda _: self._live.pop(key, None))
            self._live[key] = size, Device().id, finalizer
            self.peak = max(self.peak, total)
        return self._live[key][1]


def get_allocation(array):
    """Return the array that owns the memory of the view `array`."""
    # A view made by as_strided refers to its base through a wrapper object.
    while isinstance(base := array.base, np.ndarray) or hasattr(base, "base"):
        array = base
    return array


memory = Memory()
_this_thread = threading.local()


class Device:
    def __init__(self, device=None):
        self.id = getattr(_this_thread, "device", 0) if device is None else int(device)
        self.attributes = {"MultiProcessorCount": 2}

    @property
    def mem_info(self):
        return memory.size - memory.used, memory.size

    def use(self):
        if self.id >= COUNT:
            raise RuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        _this_thread.device = self.id
        return self

    def synchronize(self):
        counting.record_synchronisation()

    def __enter__(self):
        self._previous = Device()
        return self.use()

    def __exit__(self, *error):
        self._previous.use()


class Stream:
    """All work is done at once, so a stream orders nothing."""

    def __init__(self, non_blocking=False):
        self.is_non_blocking = non_blocking

    def synchronize(self):
        counting.record_synchronisation()

    def record(self):
        """Return an event, which like a stream has only to be synchronised."""
        return Stream()

    def wait_event(self, event):
        """Do nothing: all earlier work has finished."""

    def __enter__(self):
        return self

    def __exit__(self, *error):
        """There is no current stream to restore."""


pool = types.SimpleNamespace(
    free_bytes=lambda: 0, free_all_blocks=lambda: None, used_bytes=lambda: memory.used
)
cuda = types.SimpleNamespace(
    Device=Device,
    Stream=Stream,
    alloc_pinned_memory=bytearray,
    get_current_stream=Stream,
    is_available=lambda: True,
    memory=types.SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
    runtime=types.SimpleNamespace(
        getDeviceCount=lambda: COUNT,
        getDeviceProperties=lambda device: {"name": b"Emulated GPU"},
    ),
)
