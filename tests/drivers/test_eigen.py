import numpy as np
import pytest

from gpurec.backend import select_engine
from gpurec.drivers import eigen
from gpurec.errors import ConvergenceError


def build_matrix(eigenvalues, size, seed=0):
    basis = np.linalg.qr(np.random.default_rng(seed).normal(size=(size, len(eigenvalues))))[0]
    return basis * eigenvalues @ basis.T


def test_lanczos_finds_repeated_eigenvalues_of_low_rank_matrix(backend):
    engine, matrix = select_engine(backend), build_matrix([3, 3, 1, -9], 50)
    values, vectors = eigen.compute_leading_eigenpairs(engine, engine.asarray(matrix), 3)
    np.testing.assert_allclose(values, [3, 3, 1])
    np.testing.assert_allclose(vectors @ matrix, values[:, None] * vectors, atol=1e-9)


@pytest.mark.parametrize("size", [1, 2, 5, 41])
def test_batch_matches_dense_solver_on_centred_matrices(backend, size):
    engine, centring = select_engine(backend), np.eye(size) - 1 / size
    spectra = np.linspace(1, 2, size), 0.5 ** np.arange(size), np.zeros(size)
    matrices = np.stack([build_matrix(spectrum, size) for spectrum in spectra])
    values, _ = eigen.compute_leading_eigenpairs(engine, engine.asarray(matrices), 1, centre=True)
    expected = np.linalg.eigvalsh(centring @ matrices @ centring)[:, -1:]
    np.testing.assert_allclose(values, expected, atol=1e-10)


def test_restarts_resolve_clustered_eigenvalues():
    matrix = build_matrix(1 - np.linspace(0, 1, 400) ** 2, 400)
    _, vectors = eigen.compute_leading_eigenpairs(select_engine("cpu"), matrix, 1)
    assert abs(vectors[0] @ np.linalg.eigh(matrix)[1][:, -1]) > 0.999


def test_unconverged_iteration_raises(monkeypatch):
    monkeypatch.setattr(eigen, "MAX_ITERATIONS", 5)
    matrix = build_matrix(np.linspace(0, 1, 100), 100)
    with pytest.raises(ConvergenceError, match="did not converge in 5 iterations"):
        eigen.compute_leading_eigenpairs(select_engine("cpu"), matrix, 1)
