"""Counts of the launches, synchronisations and transferred bytes of a call on the emulator."""

import contextlib
import threading
from collections import Counter
from dataclasses import dataclass, field
from unittest import mock

# CuPy functions that launch several kernels, and those that read a size or a check back to the
# host. Any other function that computes counts as one launch. The figures are estimates.
LAUNCHES = {
    **dict.fromkeys(["empty", "empty_like", "item", "tolist"], 0),
    **dict.fromkeys(["cumsum", "cumprod", "packbits", "diff", "count_nonzero", "norm"], 2),
    **dict.fromkeys(["std", "var", "nanmean", "rfft", "irfft", "fft", "ifft"], 3),
    **dict.fromkeys(["nonzero", "flatnonzero", "argwhere", "bincount", "boolean index"], 5),
    **dict.fromkeys(["sort", "argsort", "lexsort", "partition", "argpartition", "pad"], 10),
    **dict.fromkeys(["unique", "median", "quantile", "percentile", "histogram", "isin"], 20),
    **dict.fromkeys(["eigh", "qr", "svd", "solve", "lstsq", "inv"], 30),
}
SYNCHRONISING = {
    *("item", "tolist", "nonzero", "flatnonzero", "argwhere", "bincount", "boolean index"),
    *("unique", "histogram", "array_equal", "eigh", "qr", "svd", "solve", "lstsq", "inv"),
}


@dataclass
class Counts:
    """What a block of code asked of the device."""

    launches: int = 0
    synchronisations: int = 0
    uploaded_bytes: int = 0
    downloaded_bytes: int = 0
    overlapped_bytes: int = 0
    """The part of `downloaded_bytes` that other threads copied on streams of their own."""
    operations: Counter = field(default_factory=Counter, repr=False)
    """The launches of each raw kernel and CuPy function."""


class _State:
    counts = None
    skip_kernels = False
    thread = None
    lock = threading.Lock()


@contextlib.contextmanager
def count_operations(skip_kernels=False):
    """Yield the `Counts` of the block. With `skip_kernels`, raw kernels are counted but not run."""
    counts, thread = Counts(), threading.get_ident()
    with mock.patch.multiple(_State, counts=counts, skip_kernels=skip_kernels, thread=thread):
        yield counts


def skip_launches():
    """Return a context manager inside which raw kernels are counted but not run."""
    return mock.patch.object(_State, "skip_kernels", True)


def should_skip_kernels():
    return _State.skip_kernels


def _add_counts(**increments):
    with _State.lock:
        if _State.counts is not None:
            for name, increment in increments.items():
                setattr(_State.counts, name, getattr(_State.counts, name) + increment)


def _is_calling_thread():
    return threading.get_ident() == _State.thread


def record_synchronisation():
    """Count a wait for the device. Only the calling thread's waits leave the device idle."""
    _add_counts(synchronisations=_is_calling_thread())


def record_launch(name):
    launches = LAUNCHES.get(name, 1)
    _add_counts(launches=launches, operations=Counter({name: launches}))
    if name in SYNCHRONISING:
        record_synchronisation()


def record_upload(size):
    _add_counts(uploaded_bytes=size)


def record_download(size):
    _add_counts(downloaded_bytes=size, overlapped_bytes=0 if _is_calling_thread() else size)
    record_synchronisation()
