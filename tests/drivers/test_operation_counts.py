"""Launches and synchronisations on the emulated GPU, which must not creep back."""

import pytest

import gpurec
from gpurec.systems import driverless_field
from tests.emulator.counting import count_operations


@pytest.fixture
def frames():
    return driverless_field(length=40, size=6).astype("float32")


def test_driving_force_stays_within_operation_budget(emulated, frames):
    with count_operations() as counts:
        gpurec.driving_force(frames, bandwidth=4, backend=emulated)
    assert counts.launches <= 150
    assert counts.synchronisations <= 60


def test_surrogates_stay_within_operation_budget(emulated, frames):
    force = gpurec.driving_force(frames, bandwidth=4, backend=emulated)
    with count_operations() as counts:
        force.significance(surrogates=9)
    assert counts.launches <= 9 * 80
    assert counts.synchronisations <= 9 * 10
