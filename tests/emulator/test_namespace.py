"""The mock of CuPy computes what NumPy does, and rejects what CuPy rejects.

On a real GPU the same expressions check the mock's rules against CuPy itself.
"""

import pickle

import numpy as np
import pytest

from gpurec.backend import as_array, select_engine
from gpurec.core.arrays import is_device, to_host

HOST = np.random.default_rng(0).random((4, 4))


def evaluate_expression(expression, xp):
    return eval(expression, {"xp": xp, "np": np, "h": HOST, "d": xp.array(HOST)})


@pytest.mark.parametrize(
    "expression",
    [
        "np.float32(2) * d @ d.T - d.mean(axis=0, keepdims=True)",
        "np.float64(0.5) < d",
        "np.sqrt(d) + np.sum(d)",
        "d[h[0] > 0.5][:, [0, 2]]",
        "d[1, 2]",
        "xp.concatenate([d, xp.zeros_like(d)]).astype('f4').reshape(-1)[::3]",
        "xp.linalg.eigh(d @ d.T)[0]",
        "xp.fft.rfft(d, axis=0).real",
        "xp.add.reduceat(d, xp.asarray([0, 3]))",
        "xp.bincount((5 * d).astype(int).ravel(), minlength=7)",
        "xp.lib.stride_tricks.as_strided(d, (3, 2), (8, 8))",
        "xp.stack(list(d))",
    ],
)
def test_valid_expression_matches_numpy(gpu, expression):
    result = evaluate_expression(expression, select_engine(gpu).xp)
    assert is_device(result)
    np.testing.assert_allclose(result.get(), evaluate_expression(expression, np))


@pytest.mark.parametrize(
    "expression",
    [
        "d + h",
        "h * d",
        "d + [1, 2, 3, 4]",
        "np.asarray(d)",
        "xp.concatenate([d, h])",
        "xp.concatenate([[0.0], d[0]])",
        "d.__setitem__(0, h[0])",
        "range((d > 0).sum())",
        "xp.nanquantile(d, 0.5)",
        "xp.errstate",
        "d.max(initial=0)",
        "xp.add(d, d, where=d > 0)",
        "xp.maximum.accumulate(d)",
        "xp.packbits(d > 0, axis=1)",
        "xp.asarray(['text'])",
        "d.setflags(write=False)",
    ],
)
def test_invalid_expression_is_rejected(gpu, expression):
    with pytest.raises((TypeError, AttributeError, NotImplementedError, ValueError)):
        evaluate_expression(expression, select_engine(gpu).xp)


def test_transfers_copy(gpu):
    host = HOST.copy()
    array = select_engine(gpu).asarray(host)
    host[0] = array.get()[1] = -1
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(array)).get(), HOST)


def test_xarray_and_dlpack_carry_device_arrays(gpu):
    import xarray

    array = select_engine(gpu).asarray(HOST)

    class Foreign:
        __dlpack__, __dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    labelled = xarray.DataArray(array, dims=("time", "x"))
    for carrier in (labelled.T.T, Foreign()):
        assert is_device(carrier)
        np.testing.assert_array_equal(to_host(as_array(carrier, "data")), HOST)


def test_memory_is_dirty_counted_and_limited(emulated, device_memory):
    xp = select_engine(emulated).xp
    device_memory.size = 1000
    first = xp.empty(100)
    assert np.isnan(first[10:].get()).all()
    assert device_memory.used == 800
    with pytest.raises(MemoryError):
        first + 1
    del first
    assert device_memory.used == 0
