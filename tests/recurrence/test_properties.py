"""Random plots against the literal definitions, across word and tile borders."""

import warnings
from unittest import mock

import numpy as np
import pytest

import gpurec
from gpurec.recurrence import config
from gpurec.recurrence.conventions import CONVENTIONS, Convention
from tests.recurrence.checks import check_result
from tests.reference import recurrence as reference

hypothesis = pytest.importorskip("hypothesis")
st = hypothesis.strategies
pytestmark = pytest.mark.usefixtures("tiny_tiles")

# Shrinking is skipped, because a smaller seed is not a simpler case.
PHASES = [hypothesis.Phase.generate]
KINDS = {
    "noise": lambda random, shape: random.normal(size=shape),
    "walk": lambda random, shape: random.normal(size=shape).cumsum(axis=0),
    "ties": lambda random, shape: random.integers(3, size=shape).astype(float),
    "tenths": lambda random, shape: 0.1 * random.integers(9, size=shape) + 1e2,
    "periodic": lambda random, shape: np.indices(shape)[0] % random.integers(1, 8) + 0.0,
}
CRITERIA = st.one_of(
    st.tuples(st.just("threshold"), st.sampled_from([0, 0.1, 0.3, 1, 2, 5, 1e9])),
    st.tuples(st.just("rate"), st.sampled_from([0.001, 0.05, 0.07, 0.3, 0.9, 1])),
    st.tuples(st.just("neighbours"), st.sampled_from([1, 3, 70, 200])),
)


@st.composite
def draw_case(draw):
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    sizes = st.sampled_from([97, 65, 129, 64, 33, 128, 63, 31, 2, 1])
    dim, delay, channels = (draw(st.integers(1, limit)) for limit in (3, 4, 2))
    kind, gaps = KINDS[draw(st.sampled_from(sorted(KINDS)))], draw(st.booleans())
    series = []
    for _ in range(draw(st.integers(1, 2))):
        series.append(kind(random, (draw(sizes) + (dim - 1) * delay, channels)))
        if gaps:
            series[-1][random.random(series[-1].shape) < 0.02] = np.nan
    metric = draw(st.sampled_from(["euclidean", "manhattan", "maximum"]))
    embedding = {"dim": dim, "delay": delay, "metric": metric}
    return series, embedding, draw(CRITERIA), draw(st.sampled_from([1, 0, 2, 5, 64, 70]))


def compute_expected_plot(d, criterion, theiler):
    name, value = criterion
    if name == "neighbours":
        return reference.find_nearest(d, value, theiler), np.nan
    threshold = value if name == "threshold" else reference.find_threshold(d, value, theiler)
    return reference.find_recurrences(d, threshold), threshold


def check_case(case, backend):
    series, embedding, criterion, theiler = case
    d = reference.compute_distances(*series, **embedding)
    embedding = embedding | {"normalise": "none"}
    cells, threshold = compute_expected_plot(d, criterion, theiler)
    options = {"missing": "ignore", "backend": backend}
    np.testing.assert_array_equal(gpurec.distance_matrix(*series, **embedding, **options), d)
    hypothesis.assume(criterion[0] != "rate" or not np.isnan(threshold))
    options |= dict([criterion], theiler=theiler)
    # Without this patch, a rate that ties raise too far would be an error.
    with warnings.catch_warnings(), mock.patch.object(config, "MAX_RATE_FACTOR", 1e9):
        warnings.filterwarnings("ignore", "many distances|. is read as")
        plot = gpurec.recurrence_plot(*series, **embedding, **options)
        result = gpurec.rqa(*series, **embedding, **options)
        matrix_plot = gpurec.recurrence_plot(d, metric="distance", **options)
    padded = np.pad(cells, ((0, 0), (0, -cells.shape[1] % 64)))
    for actual in (plot, matrix_plot):
        np.testing.assert_array_equal(actual.bits, np.packbits(padded, 1, "little").view("u8"))
        np.testing.assert_equal((actual.threshold, actual.rate), (threshold, result.rr))
    check_result(result, cells, theiler, d == d)
    with mock.patch.dict(CONVENTIONS, cut=Convention(window_cuts_verticals=True)):
        cut = gpurec.rqa(plot, l_min=3, v_min=1, convention="cut", backend=backend)
    check_result(cut, cells, theiler, d == d, l_min=3, v_min=1, cut_verticals=True)
    profile = plot.lag_profile(backend=backend).rate
    np.testing.assert_array_equal(profile, reference.compute_lag_profile(cells, d == d))
    size = 1 + (7 * theiler + len(d)) % 80
    with np.errstate(invalid="ignore"):
        density = reference.compute_block_density(cells, size) / reference.compute_block_density(
            d == d, size
        )
    np.testing.assert_allclose(plot.block_density(size, backend=backend), density, rtol=1e-12)


@hypothesis.settings(max_examples=50, phases=PHASES)
@hypothesis.given(draw_case())
def test_cpu_matches_reference(case):
    check_case(case, "cpu")


@hypothesis.settings(max_examples=12, phases=PHASES)
@hypothesis.given(draw_case())
def test_cuda_matches_reference(gpu, case):
    check_case(case, gpu)


@pytest.mark.slow
@hypothesis.settings(max_examples=120, phases=PHASES)
@hypothesis.given(draw_case())
def test_backends_match_reference_on_many_cases(backend, case):
    check_case(case, backend)
