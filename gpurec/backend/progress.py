"""Progress reports for long runs, on standard error."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from datetime import timedelta
from typing import Any

BAR_DELAY_SECONDS = 1.0
LINE_INTERVAL_SECONDS = 10.0

_enabled: ContextVar[bool | None] = ContextVar("gpurec_progress", default=None)
_active_group: ContextVar["StepGroup | None"] = ContextVar("gpurec_step_group", default=None)


@contextlib.contextmanager
def _set_variable[T](variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextlib.contextmanager
def show_progress(show: bool = True) -> Iterator[None]:
    """Turn progress reports on or off inside a ``with`` block.

    By default, a step that lasts over a second shows a bar in terminals and notebooks, and
    nothing elsewhere. Turned on, it also writes a line every ten seconds to logs and pipes.

    Examples
    --------
    >>> with show_progress(False):
    ...     pass
    """
    with _set_variable(_enabled, show):
        yield


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def _is_enabled() -> bool:
    enabled = _enabled.get()
    return _is_interactive() if enabled is None else enabled


def print_notice(message: str) -> None:
    """Print `message` if progress reports are enabled."""
    if _is_enabled():
        print(message, file=sys.stderr, flush=True)


@contextlib.contextmanager
def track_progress(label: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield a function that counts finished items out of `total`. An empty `label` is silent."""
    if not label or not _is_enabled():
        yield lambda count: None
    elif group := _active_group.get():
        yield group.start_step(total)
    else:
        with contextlib.closing(_Tracker(label, total)) as tracker:
            yield tracker.add_items


class StepGroup:
    """Successive steps that fill one progress report, each in proportion to its weight."""

    def __init__(self, add_weight: Callable[[float], None], weights: Sequence[float]) -> None:
        self._add_weight, self._weights, self._step_index = add_weight, weights, 0

    def start_step(self, total: float) -> Callable[[float], None]:
        """Return the function that counts the next step's items. Extra steps have no weight."""
        weight = sum(self._weights[self._step_index : self._step_index + 1])
        self._step_index += 1
        return lambda count: self._add_weight(weight * count / total)

    def skip_to(self, step_index: int) -> None:
        """Count the steps before `step_index` as finished, and make it the next step."""
        self._add_weight(sum(self._weights[self._step_index : step_index]))
        self._step_index = step_index


@contextlib.contextmanager
def group_steps(label: str, weights: Sequence[float]) -> Iterator[StepGroup]:
    """Report the labelled steps inside the block as one step, with one estimate of time left."""
    with track_progress(label, sum(weights)) as add_weight:
        group = StepGroup(add_weight, weights)
        with _set_variable(_active_group, group):
            yield group


class _Tracker:
    def __init__(self, label: str, total: float) -> None:
        self.label, self.total, self.completed = label, total, 0.0
        self.start_time = self.report_time = time.monotonic()
        self.bar: Any = None

    def add_items(self, count: float) -> None:
        self.completed += count
        now = time.monotonic()
        if self.bar is not None:
            self.bar.update(self.bar.task_ids[0], completed=self.completed)
        elif not 0 < self.completed < self.total:
            return
        elif _is_interactive():
            if now - self.start_time >= BAR_DELAY_SECONDS:
                self._open_bar()
        elif now - self.report_time >= LINE_INTERVAL_SECONDS:
            self.report_time, fraction = now, self.completed / self.total
            remaining = timedelta(seconds=round((now - self.start_time) * (1 / fraction - 1)))
            print_notice(f"{self.label}: {fraction:.0%}, {remaining} left")

    def close(self) -> None:
        if self.bar is not None:
            self.bar.stop()

    def _open_bar(self) -> None:
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        self.bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
        self.bar.add_task(escape(self.label), total=self.total, completed=self.completed)
        self.bar.start()
