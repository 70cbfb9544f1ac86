"""The driver primitives of each backend against plain NumPy."""

import numpy as np
import pytest

from gpurec.backend import select_engine
from gpurec.backend.primitives.drivers import ScoreTable, ValueTable
from gpurec.core.arrays import map_arrays, to_host
from tests.reference import drivers as reference

DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def call_primitive(backend, name, *arguments):
    engine = select_engine(backend)
    return to_host(getattr(engine.drivers, name)(*map_arrays(engine.asarray, arguments)))


@DTYPES
@pytest.mark.parametrize("vector_count", [1, 6])
def test_multiply_vectors_accumulates_in_float64(backend, dtype, vector_count):
    rng = np.random.default_rng(0)
    matrices, vectors = rng.random((2, 37, 37), dtype), rng.normal(size=(2, vector_count, 37))
    matrices = matrices + matrices.mT
    actual = call_primitive(backend, "multiply_vectors", matrices, vectors)
    np.testing.assert_allclose(actual, vectors @ matrices.astype(np.float64), atol=1e-13)


@pytest.mark.parametrize("radius", [1, 4, 36])
def test_traces_match_reference_and_are_normalised(backend, radius):
    matrix, anchors = np.random.default_rng(radius).random((37, 37)), np.arange(37, dtype=np.int32)
    engine = select_engine(backend)
    traces = engine.drivers.trace_maxima(engine.asarray(matrix), engine.asarray(anchors), radius)
    expected = np.array([reference.compute_trace(matrix.T, a, radius) - a for a in anchors]).T
    np.testing.assert_allclose(to_host(traces), expected, atol=1e-5)

    expected[:, 3] = traces[:, 3] = 0.5
    interior_fractions = to_host(
        engine.drivers.normalise_traces(traces, engine.asarray(anchors), radius)
    )
    rows = expected + anchors
    is_interior = (np.abs(expected) < radius) & (rows > 0) & (rows < len(matrix) - 1)
    np.testing.assert_allclose(interior_fractions, is_interior.mean(axis=0))
    expected -= expected.mean(axis=0)
    expected /= np.maximum(np.linalg.norm(expected, axis=0), 1e-9)
    np.testing.assert_allclose(to_host(traces), expected, atol=1e-5)


@DTYPES
@pytest.mark.parametrize("level_count", [1, 2, 13])
def test_score_spectra_match_interpolation(backend, dtype, level_count):
    values = np.random.default_rng(0).normal(size=(21, 35)).astype(dtype)
    table = ScoreTable(np.sort(values[:level_count, 0]).astype(float), np.arange(level_count) - 3.0)
    scores = np.interp(values, *table)
    values[:, 5], scores[:, 5] = np.nan, 0
    actual = call_primitive(backend, "compute_score_spectra", values, table)
    np.testing.assert_allclose(actual, np.fft.rfft(scores.T), atol=1e-4)


@DTYPES
@pytest.mark.parametrize("step_count", [20, 21])
@pytest.mark.parametrize("gap_fraction", [0, 0.7])
def test_generated_values_match_lookup_and_interpolation(backend, dtype, step_count, gap_fraction):
    rng = np.random.default_rng(step_count)
    levels = rng.integers(-3, 13, (step_count, 35))
    spectra = np.fft.rfft(levels.T / 4 - 1).astype(np.complex64)
    factors = np.full(spectra.shape[1], 1 / step_count, np.complex64)
    table = ValueTable(rng.normal(size=10).astype(dtype), -1.0, 4.0)
    gaps, valid = rng.random(levels.shape) < gap_fraction, rng.random(35) < 0.9
    gaps[9] = False
    expected = reference.interpolate_gaps(table.values[levels.clip(0, 9)], gaps)
    expected[:, ~valid] = np.nan
    arguments = spectra, factors, step_count, table, gaps if gap_fraction else None, valid
    actual = call_primitive(backend, "generate_values", *arguments)
    assert actual.dtype == dtype
    np.testing.assert_allclose(actual, expected, atol=10 * np.finfo(dtype).eps)
