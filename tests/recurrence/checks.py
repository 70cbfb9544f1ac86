"""Assertions and inputs shared by the recurrence tests."""

import numpy as np
import pytest

from tests.reference import recurrence as reference


def check_result(result, plot, theiler, present=None, **counting):
    """Assert that the measures and histograms of `result` equal the reference's."""
    expected = reference.compute_measures(plot, theiler, present, **counting)
    actual = {name: getattr(result, name) for name in expected}
    assert actual == pytest.approx(expected, rel=1e-9, abs=1e-13, nan_ok=True)
    lines = result.diagonal_lines, result.vertical_lines, result.white_lines
    counted = [{k: v for k, v in enumerate(histogram.tolist()) if v} for histogram in lines]
    assert counted == list(
        reference.compute_histograms(plot, theiler, counting.get("cut_verticals"))
    )


def check_same(first, second):
    """Assert that two RQA results are equal to the last bit."""
    np.testing.assert_equal(vars(first), vars(second))


def check_rows(table, results):
    """Assert that each row of `table` equals the corresponding RQA result to the last bit."""
    expected = [result.to_dict() for result in results]
    np.testing.assert_equal(table[list(expected[0])].to_dict("records"), expected)


def generate_noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)
