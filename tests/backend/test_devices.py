"""Input on a GPU other than the current one is analysed on the GPU that holds it."""

import numpy as np
import pytest

import gpurec
from gpurec.backend import select_engine
from gpurec.core.arrays import is_device, to_host

RNG = np.random.default_rng(0)
SERIES = np.sin(np.arange(90) / 3) + 0.1 * RNG.random(90)
MATRIX = np.abs(SERIES[:40, None] - SERIES[:40])
IMAGE = RNG.random((7, 8))
FRAMES = RNG.random((24, 4, 5)) + SERIES[:24, None, None]
CALLS = {
    "embed": (SERIES, lambda x: gpurec.embed(x, dim=2, delay=1)),
    "rqa": (SERIES, lambda x: gpurec.rqa(x, dim=2).det),
    "rqa of a matrix": (MATRIX, lambda x: gpurec.rqa(x, metric="distance").det),
    "rqa_batch": (SERIES.reshape(2, -1), lambda x: gpurec.rqa_batch(x)["det"]),
    "rqa_windows": (SERIES, lambda x: gpurec.rqa_windows(x, window=45)["det"]),
    "rqa_thresholds": (SERIES, lambda x: gpurec.rqa_thresholds(x, threshold=[0.1, 0.3])["det"]),
    "recurrence_plot": (SERIES, lambda x: gpurec.recurrence_plot(x).rate),
    "recurrence_density": (SERIES, lambda x: gpurec.recurrence_density(x, size=3)),
    "joint_recurrence_plot": (SERIES, lambda x: gpurec.joint_recurrence_plot(x, x).rate),
    "distance_matrix": (SERIES, gpurec.distance_matrix),
    "estimate_delay": (SERIES, lambda x: gpurec.estimate_delay(x).information),
    "smooth": (MATRIX, lambda x: gpurec.smooth(x, 3)),
    "column_extrema": (MATRIX, gpurec.column_extrema),
    "generalised": (IMAGE, lambda x: gpurec.generalised_recurrence_plot(x, rate=0.2).threshold),
    "spatial_network": (IMAGE, lambda x: gpurec.spatial_network(x).degree()),
    "network_features": (IMAGE[None], lambda x: gpurec.network_features(x).select_dtypes("number")),
    "anomalies": (FRAMES, lambda x: gpurec.anomalies(x, period=4)),
    "mapogram_similarity": (FRAMES, gpurec.mapogram_similarity),
    "driving_force": (FRAMES, lambda x: gpurec.driving_force(x, period=None, bandwidth=2).pattern),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", CALLS)
def test_input_on_second_gpu_gives_cpu_result(gpu, name):
    data, call = CALLS[name]
    cupy = select_engine(gpu).xp
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two GPUs")
    with cupy.cuda.Device(1):
        resident = cupy.asarray(data)
    with cupy.cuda.Device(0):
        actual = call(resident)
    assert not is_device(actual) or actual.device.id == 1
    np.testing.assert_allclose(to_host(actual), call(data), rtol=1e-6, atol=1e-4)
