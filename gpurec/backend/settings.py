"""The options that select a backend and limit its resources."""

import re
from dataclasses import dataclass
from typing import Any

from ..core.checks import check_integer
from ..errors import InputError

_PREFIXES = "kmgt"


@dataclass(frozen=True)
class Backend:
    """Where work runs, and with how much memory. Pass it as ``backend=``.

    Parameters
    ----------
    name : {"auto", "cpu", "cuda"}
        ``"auto"`` follows ``GPUREC_BACKEND`` if it is set, and otherwise selects the GPU if
        there is one and it is predicted to be faster. ``"cuda"`` never falls back.
    device : int, optional
        The GPU's index. By default the one that holds the input, or CuPy's current device.
    memory_limit : int or str, optional
        Bytes of working memory, or a size such as ``"4GB"``; with a client, for each worker.
        By default what the device or the container has free.
    threads : int, optional
        CPU threads. By default every core that the process may use.
    client : distributed.Client, optional
        Distributes the tiles over Dask workers.

    Examples
    --------
    >>> Backend("cpu", memory_limit="4GB").memory_bytes
    4000000000
    """

    name: str = "auto"
    device: int | None = None
    memory_limit: int | float | str | None = None
    threads: int | None = None
    client: Any = None

    def __post_init__(self) -> None:
        if self.name not in ("auto", "cpu", "cuda"):
            raise InputError(f"`backend=` must be 'auto', 'cpu' or 'cuda', not {self.name!r}")
        for option, minimum in (("threads", 1), ("device", 0)):
            if (value := getattr(self, option)) is not None:
                check_integer(value, option, minimum)
        if self.memory_limit is not None:
            parse_size(self.memory_limit)

    @property
    def memory_bytes(self) -> int | None:
        """`memory_limit` in bytes."""
        return None if self.memory_limit is None else parse_size(self.memory_limit)


def parse_size(size: int | float | str) -> int:
    """Return the bytes in a number or in text such as ``"4GB"`` or ``"512 MiB"``."""
    match = re.fullmatch(r"\s*(\d+\.?\d*(?:e\+?\d+)?)\s*(?:([kmgt])(i?))?b?\s*", str(size).lower())
    if not match or float(match[1]) == 0:
        raise InputError(f"`memory_limit=` must be a size such as 4GB or 512MiB, not {size!r}")
    power = _PREFIXES.index(match[2]) + 1 if match[2] else 0
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


def format_size(size: float) -> str:
    """Return `size` bytes as short text, such as ``"1.5 GB"``."""
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} PB"
