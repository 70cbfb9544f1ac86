"""How a benchmark case is written, and how it is measured.

A case is a function in benchmarks/cases/. It makes its inputs, untimed, and returns a `Trial`::

    @register_case("smooth", size=2552, target=2)
    @register_case("smooth", size=200)
    def benchmark_smoothing(backend, size):
        '''Smooth a {size}×{size} matrix.'''
        matrix = np.random.default_rng(0).random((size, size))
        return Trial(
            call=lambda: gpurec.smooth(matrix, 15, backend=backend),
            baseline=lambda: smooth_by_fft(matrix, 15),
            against="scipy.signal.fftconvolve",
            check=make_closeness_check(1e-8),
        )

`backend` is "cpu" or "cuda". Each case runs in its own process, in an empty temporary directory.
Import a peer inside `baseline`: where it is not installed, gpurec is then timed alone.
"""

import contextlib
import importlib
import importlib.util
import os
import pkgutil
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gpurec.backend.cuda import runtime
from gpurec.core.arrays import to_host

# A call is repeated for about this long; one that takes longer is not repeated.
REPEAT_TIMEOUT_SECONDS = 1.5
MAX_REPEATS = 200
_PEAK_FILE = ".peak"
# The peak is read inside the child: the figure that the parent gets includes the parent's size.
_REPORT_PEAK = (
    "import atexit, os\n"
    "def report(status='/proc/self/status'):\n"
    "    if os.path.exists(status):\n"
    f"        open('{_PEAK_FILE}', 'a').write(open(status).read())\n"
    "atexit.register(report)\n"
)


@dataclass(frozen=True)
class Trial:
    """A gpurec call and a baseline that compute the same result."""

    call: Callable[[], Any]
    baseline: Callable[[], Any]
    against: str
    """What the baseline is, in a few words."""
    check: Callable[[Any, Any], Any]
    """Takes both results; raises AssertionError, or returns False, if they differ."""
    scale: float = 1
    """If the baseline does only a sample of the work: the total divided by the sample."""
    work: dict[str, float] = field(default_factory=dict)
    """The minimum work of the call, in the units of `machine.measure_limits`: "float32" and
    "float64" operations, 64-bit "words" combined and counted, "bytes" read and written."""
    once: bool = False
    """On the CPU, time the first call of a job too long to repeat. The case does the warm-up."""


@dataclass(frozen=True)
class Case:
    """A registered case; see `register_case`."""

    name: str
    title: str
    prepare: Callable[[str], Trial]
    covers: tuple[str, ...]
    targets: dict[str, float | None]
    memory: float | None
    needs: tuple[str, ...]
    backends: tuple[str, ...]
    headline: bool = False

    def find_missing_requirement(self) -> str:
        """Return the first entry of `needs` that this machine does not have, or ""."""
        for need in self.needs:
            if not (os.environ.get(need) if need.isupper() else importlib.util.find_spec(need)):
                return need
        return ""


_cases: dict[str, Case] = {}


def register_case(
    covers,
    *,
    target=None,
    gpu_target=None,
    memory=None,
    needs="",
    on="cpu cuda",
    headline=False,
    **values,
):
    """Register a case. Stack the decorator to run one function on several `values`.

    Parameters
    ----------
    covers : str
        The public names and commands that the case times, such as "rqa, gpurec rqa".
    target, gpu_target : float, optional
        The speed-up over the baseline that the CPU, or the GPU, must reach.
    memory : float, optional
        Bytes that the process must stay under during the call, inputs and Python included.
    needs : str
        Modules or environment variables that the gpurec call needs; without them it is skipped.
    on : str
        The backends that the case applies to.
    headline : bool
        Whether ``--headline`` selects the case.
    **values
        Passed to the function, added to the case's name, and put into its title, which is the
        first command of the docstring.
    """

    def register_function(function):
        family = function.__module__.rpartition(".")[2]
        name = f"{family}.{function.__name__.removeprefix('benchmark_')}"
        words = ("x".join(map(str, v)) if isinstance(v, tuple) else str(v) for v in values.values())
        name = "-".join([name, *words])
        _cases[name] = Case(
            name=name,
            title=function.__doc__.strip().splitlines()[0].rstrip(".").format(**values),
            prepare=lambda backend: function(backend, **values),
            covers=tuple(part.strip() for part in covers.split(",")),
            targets={"cpu": target, "cuda": gpu_target},
            memory=memory,
            needs=tuple(needs.split()),
            backends=tuple(on.split()),
            headline=headline,
        )
        return function

    return register_function


def discover_cases(family=""):
    """Return the cases by name: those of one module of benchmarks/cases/, or of all."""
    for module in pkgutil.iter_modules([str(Path(__file__).with_name("cases"))]):
        if family in ("", module.name):
            importlib.import_module(f"benchmarks.cases.{module.name}")
    return _cases


def make_closeness_check(tolerance=0.0, *, relative=0.0):
    """Return a check that two arrays, on any backend, agree; by default exactly."""
    return lambda actual, expected: np.testing.assert_allclose(
        to_host(actual), to_host(expected), atol=tolerance, rtol=relative
    )


def run_python(code, *arguments):
    """Run code in a new interpreter, and return what it prints. Its peak memory is reported."""
    command = [sys.executable, "-c", _REPORT_PEAK + code, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f"exit status {process.returncode}: {process.stderr[-2000:]}")
    return process.stdout


def run_command(*arguments):
    """Run ``gpurec ARGUMENTS``, and return what it prints. It uses the case's backend."""
    return run_python("from gpurec.cli import main; main()", *arguments)


def time_call(call, backend):
    """Return the seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = call()
    if backend == "cuda":
        runtime.synchronize_stream()
    return time.perf_counter() - start, result


def time_repeatedly(call, backend):
    """Return the median time of warm calls, and their number."""
    times = []
    while sum(times) < REPEAT_TIMEOUT_SECONDS and len(times) < MAX_REPEATS:
        times.append(time_call(call, backend)[0])
    return statistics.median(times), len(times)


def _reset_peak():
    Path(_PEAK_FILE).unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def _read_peak_bytes():
    """Return the peak memory of the commands that ran, or else of this process, if it is known."""
    for path in (Path(_PEAK_FILE), Path("/proc/self/status")):
        if path.exists():
            return 1024 * max(map(int, re.findall(r"VmHWM:\s*(\d+)", path.read_text())), default=0)
    return None


def _measure_gpurec(trial, backend):
    """Return gpurec's figures and result. Memory is measured on a warm call."""
    # On a GPU a small warm-up compiles other kernel instances, so the first call is never counted.
    is_single_call = trial.once and backend == "cpu"
    _reset_peak()
    first_seconds, result = time_call(trial.call, backend)
    seconds, repeats = first_seconds, 1
    if not is_single_call:
        del result
        _reset_peak()
        seconds, result = time_call(trial.call, backend)
    figures = {"first_seconds": first_seconds, "peak_bytes": _read_peak_bytes()}
    if backend == "cuda":
        figures["device_bytes"] = runtime.import_cupy().get_default_memory_pool().total_bytes()
    if not is_single_call and seconds < REPEAT_TIMEOUT_SECONDS:
        seconds, repeats = time_repeatedly(trial.call, backend)
    return figures | {"seconds": seconds, "repeats": repeats, "work": trial.work}, result


def measure_case(case, backend):
    """Yield a case's figures without its baseline's, then with them. Use a fresh process."""
    trial = case.prepare(backend)
    figures, actual = _measure_gpurec(trial, backend)
    figures |= {"against": trial.against, "scale": trial.scale}
    yield figures | {"problem": "the baseline did not finish"}
    try:
        baseline_seconds, expected = time_call(trial.baseline, backend)
    except ModuleNotFoundError as error:
        yield figures | {"problem": f"the baseline needs {error.name}"}
        return
    verdict = trial.check(actual, expected)
    if verdict is not None and not verdict:
        raise AssertionError("the results differ")
    # A warm-up hardly shortens a first call of many seconds.
    if baseline_seconds < 4 * REPEAT_TIMEOUT_SECONDS:
        baseline_seconds, _ = time_repeatedly(trial.baseline, backend)
    baseline_seconds *= trial.scale
    ratio = baseline_seconds / figures["seconds"]
    yield figures | {"baseline_seconds": baseline_seconds, "ratio": ratio}
