"""The steps from a similarity to the series, with dense matrices and full decompositions."""

import numpy as np

from .fields import smooth_matrix


def standardise_series(series):
    return (series - series.mean()) / series.std()


def remove_harmonics(similarity, period):
    angles = 2 * np.pi * np.arange(len(similarity)) / period
    waves = np.array([f(k * angles) for k in range(1, 6) for f in (np.sin, np.cos)]).T
    waves -= waves.mean(axis=0)
    projection = np.eye(len(similarity)) - waves @ np.linalg.pinv(waves, rcond=1e-9)
    return projection @ similarity @ projection


def compute_trace(smoothed, anchor, width):
    first, last = max(0, anchor - width), min(len(smoothed) - 1, anchor + width)
    rows = []
    for column in smoothed.T:
        row = first + np.argmax(column[first : last + 1])
        if first < row < last:
            a, b, _ = np.polyfit([-1, 0, 1], column[row - 1 : row + 2], 2)
            row = row - b / (2 * a)
        rows.append(row)
    return np.array(rows, float)


def compute_series(similarity, width):
    """Components, texture and band; the first and the last up to their signs."""
    smoothed, count = smooth_matrix(similarity, width), len(similarity)
    centring = np.eye(count) - 1 / count
    vectors = np.linalg.eigh(centring @ smoothed @ centring)[1][:, :-4:-1]
    traces = [compute_trace(smoothed, a, width) for a in range(0, count, max(1, width // 2))]
    scores = np.array([standardise_series(t) for t in traces if t.std() > 0]).T
    band = np.linalg.svd(scores)[0][:, 0]
    return (
        vectors * np.sqrt(count),
        standardise_series(smoothed.mean(axis=1)),
        standardise_series(band),
    )


def interpolate_gaps(values, gaps):
    """Fill each column of (T, pixels) `values` linearly in time where `gaps` is true."""
    steps = np.arange(len(values))
    columns = zip(values.T, gaps.T, strict=True)
    return np.array([np.interp(steps, steps[~gap], column[~gap]) for column, gap in columns]).T


def project_similarity(similarity, projection):
    """Apply a `Projection` as its docstring defines it, with dense matrices."""
    size, outages, basis = len(similarity), projection.outages, projection.basis
    averaging = np.where(outages[:, None], ~outages / (~outages).sum(), np.eye(size))
    similarity = averaging @ similarity @ averaging.T
    coefficients = basis @ similarity.mean(axis=1)
    shrinking = np.eye(size) - basis.T @ np.diag(projection.removal) @ basis
    similarity = shrinking @ similarity @ shrinking
    expected = projection.mean_retention * (coefficients - projection.mean_artefact)
    shift = (expected - basis @ similarity.mean(axis=1)) @ basis
    return similarity + shift + shift[:, None]
