"""The anomalies of docs/fields.md, computed one pixel and one window at a time."""

import numpy as np


def find_knots(step_count, period, half_width):
    """Return each step's phase, the knots, and the index of the knot nearest to each step."""
    phases = np.arange(step_count) % period / period
    knots, max_count = np.unique(phases.round(9)), max(48, round(6 / half_width))
    knots = knots if len(knots) <= max_count else np.arange(max_count) / max_count
    distances = np.abs((phases[:, None] + 1e-12 - knots + 0.5) % 1 - 0.5)
    return phases, knots, distances.argmin(axis=1)


def fit_loess(series, period, half_width):
    """Return the robust quadratic Loess of one centred pixel, at every step."""
    phases, knots, groups = find_knots(len(series), period, half_width)
    observed = np.isfinite(series)
    robustness, fitted, groups = np.ones(observed.sum()), np.zeros(len(knots)), groups[observed]
    for _ in range(3):
        for k, knot in enumerate(knots):
            x = ((phases[observed] - knot + 0.5) % 1 - 0.5) / half_width
            weights = np.maximum(0, 1 - np.abs(x) ** 3) ** 3 * robustness
            used = weights > 1e-20
            if used.any():
                degree = min(2, len(np.unique(x[used].round(6))) - 1)
                powers = x[used, None] ** np.arange(degree + 1)
                root = np.sqrt(weights[used])
                targets = series[observed][used] * root
                fitted[k] = np.linalg.lstsq(powers * root[:, None], targets)[0][0]
        curve = np.interp(phases, knots, fitted, period=1)
        residuals = np.abs(series - curve)[observed]
        if np.median(residuals) < 1e-13:
            break
        phase_medians = [np.quantile(residuals[groups == k], 0.5, method="lower") for k in groups]
        scales = np.maximum(6 * np.median(residuals), 2 * np.array(phase_medians))
        robustness = np.maximum(0, 1 - (residuals / scales) ** 2) ** 2
    return curve


def fit_phase_medians(series, period, half_width):
    """Return the cycle of one centred pixel that is 0 in over half of its steps."""
    phases, knots, groups = find_knots(len(series), period, half_width)
    members = {k: series[(groups == k) & np.isfinite(series)] for k in range(len(knots))}
    members = {k: values for k, values in members.items() if len(values)}
    actual = np.array([[(v == 0).sum(), (v != 0).sum()] for v in members.values()])
    expected = np.outer(actual.sum(axis=1), actual.sum(axis=0)) / actual.sum()
    chi_square = ((actual - expected) ** 2 / np.maximum(expected, 1e-9)).sum()
    max_frequency = 0.25 if chi_square > len(members) + 6 * np.sqrt(2 * len(members)) else 0
    has_cycle, medians = np.zeros(len(knots), bool), np.zeros(len(knots))
    for k, values in members.items():
        if (values == 0).mean() <= max_frequency:
            has_cycle[k], medians[k] = True, np.median(values)
    return np.interp(phases, knots, medians, period=1) * has_cycle[groups]


def compute_anomalies(field, period=None, log10=False, detrend=False, half_width=0.25):
    field = np.array(field, float)
    if log10:
        field = np.log10(np.where(field > 0, field, np.nan))
    result, time = np.full(field.shape, np.nan), np.arange(len(field))
    for pixel in np.ndindex(field.shape[1:]):
        series = field[:, *pixel]
        observed = np.isfinite(series)
        if (~observed).sum() > len(series) / 2:
            continue
        series = series - np.median(series[observed])
        is_tied = np.unique(series[observed], return_counts=True)[1].max() > observed.sum() / 2
        if period:
            fit_cycle = fit_phase_medians if is_tied else fit_loess
            series = series - fit_cycle(series, period, half_width)
        if detrend and not is_tied:
            series = series - np.polyval(np.polyfit(time[observed], series[observed], 1), time)
        result[:, *pixel] = np.interp(time, time[observed], series[observed])
    return result
