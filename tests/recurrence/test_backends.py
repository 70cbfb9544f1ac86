"""A plot keeps its backend, and its input is read without touching the wrong device."""

import numpy as np
import pytest

import gpurec
from gpurec.backend import select_engine
from gpurec.core.arrays import to_host
from gpurec.recurrence.config import RecurrenceConfig
from gpurec.recurrence.inputs import RecurrenceInput
from tests.emulator.counting import count_operations
from tests.recurrence.checks import generate_noise

X = generate_noise(70, 2)


def test_plot_methods_inherit_memory_limit_and_accept_override():
    backend = gpurec.Backend("cpu", memory_limit="3MB")
    plot = gpurec.recurrence_plot(generate_noise(2000), threshold=0.1, backend=backend)
    for result in (plot, gpurec.joint_recurrence_plot(plot, plot)):
        for method in (result.to_numpy, result.block_density, result.plot):
            with pytest.raises(gpurec.TooLargeError, match="3 MB"):
                method()
    assert plot.to_numpy(backend="cpu").shape == (2000, 2000)


def test_analyses_of_plot_run_on_its_backend(emulated):
    plot = gpurec.recurrence_plot(X, backend=emulated)
    for override, uses_gpu in (({}, True), ({"backend": "cpu"}, False)):
        with count_operations() as counts:
            gpurec.rqa(plot, **override)
        assert (counts.launches > 0) == uses_gpu


def test_input_on_other_device_is_processed_there(emulated):
    cupy = select_engine(emulated).xp
    with cupy.cuda.Device(1):
        x, matrix = cupy.asarray(X), cupy.asarray(gpurec.distance_matrix(X))
    for function, data in (
        (lambda x: gpurec.embed(x, dim=2), x),
        (lambda x: gpurec.recurrence_plot(x).bits, x),
        (lambda x: gpurec.joint_recurrence_plot(x, x, dim=[1, 2]).bits, x),
        (lambda x: gpurec.recurrence_plot(x, metric="distance").bits, matrix),
        (lambda x: gpurec.estimate_delay(x).information, x),
        (lambda x: gpurec.generalised_recurrence_plot(x)[3], x),
    ):
        with cupy.cuda.Device(0):
            actual = function(data)
        assert actual.device.id == 1
        np.testing.assert_allclose(to_host(actual), function(to_host(data)))


def test_reading_series_launches_no_kernel(emulated):
    device_series = select_engine(emulated).asarray(X)
    for x, synchronisations in ((X, 0), (device_series, 1)):
        with count_operations() as counts:
            RecurrenceInput.from_data(x, None, RecurrenceConfig(dim=2))
        assert (counts.launches, counts.synchronisations) == (0, synchronisations)


def test_delay_search_counts_all_delays_of_tile_at_once(emulated):
    with count_operations() as counts:
        assert gpurec.estimate_delay(generate_noise(500), backend=emulated).delay == 1
    assert counts.launches <= 9
