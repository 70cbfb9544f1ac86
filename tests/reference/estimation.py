"""Mutual information and false nearest neighbours, implemented literally."""

import math

import numpy as np


def compute_mutual_information(x, delay, bins):
    """In nats. Ranks, rounded to quarters of a bin, are split between their two nearest bins."""
    levels = 4 * (bins - 1)
    twice_rank = (x[:, None] > x).sum(axis=1) + (x[:, None] >= x).sum(axis=1)
    positions = (twice_rank * levels // (2 * len(x)) + 0.5) / 4
    weights = [
        [max(0, 1 - abs(position - centre)) for centre in range(bins)] for position in positions
    ]
    joint = np.mean(
        [np.outer(weights[t], weights[t + delay]) for t in range(len(x) - delay)], axis=0
    )
    return sum(
        joint[a, b] * math.log(joint[a, b] / (joint[a].sum() * joint[:, b].sum()))
        for a, b in np.argwhere(joint)
    )


def compute_false_fraction(x, dim, delay, theiler, ratio=15):
    """Kennel's two criteria for a (T, channels) series without repeated values."""
    count = len(x) - dim * delay
    states = np.hstack([x[k * delay :][:count] for k in range(dim)])
    total_std, false_count = math.sqrt(x.var(axis=0).sum()), 0
    step = min(np.diff(np.sort(x, axis=0), axis=0).min() / 2, total_std / ratio)
    for i in range(count):
        distance = np.linalg.norm(states - states[i], axis=1)
        distance[max(0, i - theiler + 1) : i + theiler] = np.inf
        j = distance.argmin()
        next_distance = np.linalg.norm(x[i + dim * delay] - x[j + dim * delay])
        false_count += (
            next_distance > ratio * max(distance[j], step)
            or math.hypot(distance[j], next_distance) > 2 * total_std
        )
    return false_count / count
