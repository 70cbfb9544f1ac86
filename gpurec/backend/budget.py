"""The memory budget and thread count of a backend, which the planner divides among tiles."""

import functools
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..core.arrays import Array, iter_arrays, to_host
from ..errors import TooLargeError
from . import resources
from .cuda import runtime, transfers
from .settings import Backend, format_size

# The rest of the free memory is left to the allocator and to the user.
DEFAULT_MEMORY_FRACTION = 0.8
# Querying the free memory takes as long as a small job, so smaller sizes are assumed to fit.
UNCHECKED_BYTES = 32 * 2**20
BATCH_BYTES = {"cpu": 2**20, "cuda": 2**28}


@dataclass(frozen=True)
class Allocation:
    """A backend (`name` is "cpu" or "cuda") with the memory and threads that it may use."""

    name: str
    settings: Backend

    @property
    def xp(self) -> Any:
        """NumPy or CuPy."""
        return runtime.import_cupy() if self.name == "cuda" else np

    @property
    def threads(self) -> int:
        """The number of tiles that this process computes concurrently."""
        return 1 if self.name == "cuda" else self.settings.threads or resources.count_usable_cores()

    @functools.cached_property
    def budget(self) -> int:
        """Bytes of working memory."""
        if (limit := self.settings.memory_bytes) is not None:
            return limit
        free = runtime.get_free_memory() if self.name == "cuda" else resources.get_free_memory()
        return int(free * DEFAULT_MEMORY_FRACTION)

    def _is_negligible(self, size: float) -> bool:
        return self.settings.memory_limit is None and size <= UNCHECKED_BYTES

    def can_fit(self, size: float) -> bool:
        """Return whether `size` bytes are within the budget."""
        return self._is_negligible(size) or size <= self.budget

    def require_memory(self, size: float, subject: str, remedy: str) -> None:
        """Raise a TooLargeError that names `subject` and `remedy` unless `size` bytes fit."""
        if not self.can_fit(size):
            raise TooLargeError(
                f"{subject} needs {format_size(size)} of memory, but the budget leaves "
                f"{format_size(self.budget)}; {remedy}, or raise `memory_limit=`"
            )

    def reserve_memory(self, size: float) -> Self:
        """Return a copy whose budget is `size` bytes smaller."""
        if self._is_negligible(size):
            return self
        return self.with_settings(memory_limit=max(1, int(self.budget - size)))

    def reserve_arrays(self, *values: Any) -> Self:
        """Return a copy whose budget excludes `values`: arrays, cubes, or containers of them."""
        sizes = {id(array): array.nbytes for array in iter_arrays(values)}
        return self.reserve_memory(sum(sizes.values()))

    def reserve_for_later(self, size: float) -> Self:
        """Return a copy for an early step, whose cubes must leave `size` bytes to a later one."""
        if self._is_negligible(size):
            return self
        return self.reserve_memory(min(size, 0.9 * self.budget))

    def with_settings(self, **changes: Any) -> Self:
        """Return a copy with other `Backend` options."""
        return type(self)(self.name, replace(self.settings, **changes))

    def asarray(self, array: Array, dtype: Any = None) -> Array:
        """Return `array` C-contiguous in this backend's memory. It may alias the input."""
        if self.name == "cuda":
            return transfers.upload_array(array, dtype)
        return np.asarray(to_host(array), dtype=dtype, order="C")

    def compute_batch_size(self, item_bytes: float) -> int:
        """Return the items per array expression that fill a GPU, or fit a CPU's cache."""
        size = BATCH_BYTES[self.name]
        if not self.can_fit(32 * size):
            size = self.budget // 32
        return max(1, int(size / max(item_bytes, 1)))
