import math

import numpy as np
import pandas as pd
import pytest

import gpurec
from gpurec import InputError, meta_plot, recurrence_plot
from gpurec.backend import select_engine
from gpurec.core.arrays import is_device
from gpurec.systems import lorenz
from tests.reference import meta as reference


@pytest.mark.usefixtures("tiny_tiles")
@pytest.mark.parametrize("gaps", [[], [0, 30, 31]])
@pytest.mark.parametrize(
    ("method", "width", "compute_means"),
    [
        ("histogram", 4, reference.compute_block_means),
        ("kernel", 3.5, reference.compute_kernel_means),
    ],
)
def test_meta_plot_matches_reference(backend, method, width, compute_means, gaps):
    x = lorenz(70, dt=0.05, noise=0.3)
    x[gaps] = np.nan
    plot = recurrence_plot(x, rate=0.2, missing="ignore", backend="cpu")
    cells = plot.to_numpy().astype(float)
    cells[gaps] = cells[:, gaps] = np.nan
    distances = reference.compute_distances(compute_means(cells, width), plot.threshold)
    off_diagonal = distances[~np.eye(len(distances), dtype=bool) & ~np.isnan(distances)]
    threshold = np.sort(off_diagonal)[math.ceil(len(off_diagonal) / 4) - 1]

    meta = meta_plot(plot, method=method, bandwidth=width, rate=0.25, backend=backend)
    assert meta.threshold == pytest.approx(threshold, rel=1e-7)
    is_decided = ~np.isclose(distances, threshold, rtol=1e-7, atol=0)
    np.testing.assert_array_equal(meta.to_numpy()[is_decided], (distances <= threshold)[is_decided])
    np.testing.assert_array_equal(meta.to_numpy(), meta.to_numpy().T)


def test_kernel_method_best_recovers_noise_free_lorenz_plot():
    clean = recurrence_plot(lorenz()).to_numpy()
    noisy = recurrence_plot(lorenz(noise=0.4))
    kernel, blocks = meta_plot(noisy), meta_plot(noisy, method="histogram", bandwidth=10)
    assert 9 <= kernel.bandwidth <= 12
    assert f"bandwidth={kernel.bandwidth:g}" in repr(kernel)
    enlarged = blocks.to_numpy().repeat(10, 0).repeat(10, 1)
    recalls = [cells[clean].mean() for cells in (kernel.to_numpy(), enlarged, noisy.to_numpy())]
    assert recalls[0] > max(recalls[1:])
    assert gpurec.rqa(kernel).det > gpurec.rqa(noisy).det


def test_histogram_method_detects_recurring_regimes():
    regime = np.repeat([0, 1, 0, 1], 200)
    days = pd.date_range("2000", periods=800)
    x = pd.Series(np.random.default_rng(0).normal(size=800) * (1 + 4 * regime), days)
    meta = meta_plot(x, method="histogram", bandwidth=50, rate=0.3)
    same = regime[::50, None] == regime[::50]
    assert same[meta.to_numpy()].all()
    np.testing.assert_array_equal(meta.times[0], days[::50])


@pytest.mark.filterwarnings("ignore:many distances")
@pytest.mark.parametrize("x", [np.ones(30), np.arange(3), np.arange(200)])
def test_meta_plot_handles_plot_without_minimum_or_threshold(x):
    for plot in (recurrence_plot(x, threshold=0.05 * np.ptp(x)), recurrence_plot(x, neighbours=1)):
        meta = meta_plot(plot)
        assert meta.bandwidth >= 2
        assert meta.rate >= 0.05


def test_meta_plot_inherits_backend_and_memory_limit():
    backend = gpurec.Backend("cpu", memory_limit="10MB")
    plot = recurrence_plot(lorenz(), backend=backend)
    assert meta_plot(plot, method="histogram").backend == backend
    with pytest.raises(gpurec.TooLargeError):
        meta_plot(plot)
    assert meta_plot(plot, backend="cpu").backend == "cpu"


def test_device_input_gives_device_bits(gpu):
    assert is_device(meta_plot(select_engine(gpu).asarray(lorenz(60))).bits)


def test_meta_plot_rejects_invalid_input():
    x = lorenz(60)
    with pytest.raises(InputError, match="cross plot"):
        meta_plot(recurrence_plot(x, x))
    for options in ({"method": "blocks"}, {"bandwidth": "wide"}, {"bandwidth": -1}, {"rate": 2}):
        with pytest.raises(InputError, match=next(iter(options))):
            meta_plot(x, **options)
    with pytest.raises(InputError, match="lower `bandwidth=`"):
        meta_plot(x, method="histogram", bandwidth=60)
    with pytest.raises(gpurec.TooLargeError, match="method='histogram'"):
        meta_plot(recurrence_plot(lorenz()), backend=gpurec.Backend(memory_limit="10MB"))
