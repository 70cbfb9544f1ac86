"""From images to a table and on to a model, compared with igraph and statsmodels."""

import inspect

import numpy as np
import pandas as pd

import gpurec
from benchmarks.cases.networks import build_igraph, make_texture, measure_with_igraph
from benchmarks.harness import Trial, make_closeness_check, register_case, run_command, run_python

COMPARED_COLUMNS = ["path_length", "transitivity", "density", "components"]
SAMPLE_SIZE = 2


def make_images(count, side):
    return [make_texture(("noise", "smooth")[n % 2], (side, side), seed=n) for n in range(count)]


def tabulate_with_igraph(images):
    return pd.DataFrame([measure_with_igraph(build_igraph(image)) for image in images])


def assert_equal_rows(actual, expected):
    np.testing.assert_allclose(
        actual[COMPARED_COLUMNS][: len(expected)], expected[COMPARED_COLUMNS], rtol=1e-6
    )


def make_igraph_trial(run_gpurec, images):
    against = f"edges in NumPy, then igraph, on {SAMPLE_SIZE} images"
    scale = len(images) / SAMPLE_SIZE
    return Trial(
        run_gpurec,
        lambda: tabulate_with_igraph(images[:SAMPLE_SIZE]),
        against,
        assert_equal_rows,
        scale=scale,
    )


@register_case("network_features", count=8, side=48, target=10)
@register_case("network_features", count=100, side=16)
def benchmark_batch(backend, count, side):
    """All measures of {count} images of {side}×{side}."""
    images = make_images(count, side)
    return make_igraph_trial(lambda: gpurec.network_features(images, backend=backend), images)


@register_case("network_features", on="cuda", headline=True, gpu_target=5, count=30, side=48)
@register_case("network_features", on="cuda", gpu_target=5, count=1000, side=16)
def benchmark_batch_on_gpu(backend, count, side):
    """All measures of {count:,} images of {side}×{side}, transfers included."""
    images = make_images(count, side)
    return Trial(
        call=lambda: gpurec.network_features(images, backend=backend),
        baseline=lambda: gpurec.network_features(images, backend="cpu"),
        against="the CPU backend",
        check=make_closeness_check(relative=1e-9),
    )


@register_case("NetworkFeatures", needs="sklearn", count=20, side=30)
def benchmark_transformer(backend, count, side):
    """Transform {count} images of {side}×{side}."""
    images = make_images(count, side)
    step = gpurec.NetworkFeatures(backend=backend).set_output(transform="pandas")
    return make_igraph_trial(lambda: step.fit_transform(images), images)


@register_case("gpurec network", count=24, side=44)
def benchmark_network_command(backend, count, side):
    """`gpurec network` on {count} PNG files of {side}×{side}."""
    from PIL import Image

    images = make_images(count, side)
    for number, image in enumerate(images):
        Image.fromarray(image).save(f"{number}.png")

    def run_gpurec():
        run_command("network", "*.png", "--out", "features.csv")
        return pd.read_csv("features.csv")

    return make_igraph_trial(run_gpurec, images)


def simulate_study(rows, columns):
    rng = np.random.default_rng(8)
    table = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("f")
    return table, (table.f1 - 0.5 * table.f4 + rng.normal(size=rows)).rename("Ra")


def score_with_statsmodels(x, y, repeats):
    """Run forward selection by BIC inside ten folds, with a fit for each candidate."""
    import numpy as np
    from statsmodels.regression.linear_model import OLS

    x, rng, scores = np.c_[np.ones(len(y)), x], np.random.default_rng(0), []
    for _ in range(repeats):
        folds, predicted = rng.permutation(len(y)) % 10, np.empty(len(y))
        for test in folds == np.arange(10)[:, None]:
            selected, best = None, [0]
            while best != selected:
                selected = best
                options = [selected] + [
                    [*selected, n] for n in range(x.shape[1]) if n not in selected
                ]
                fits = [OLS(y[~test], x[~test][:, names]).fit() for names in options]
                best_index = np.argmin([fit.bic for fit in fits])
                best = options[best_index]
            predicted[test] = fits[0].predict(x[test][:, selected])
        scores.append(1 - np.mean((y - predicted) ** 2) / y.var())
    return np.mean(scores)


@register_case("regress", on="cpu", needs="statsmodels", rows=5000, repeats=1)
@register_case("regress", on="cpu", needs="statsmodels", rows=150, repeats=5)
def benchmark_regression(backend, rows, repeats):
    """Choose among 26 features of {rows} images inside ten folds, `repeats={repeats}`."""
    table, target = simulate_study(rows, 26)
    return Trial(
        call=lambda: gpurec.regress(table, target, repeats=repeats).cv_r2,
        baseline=lambda: score_with_statsmodels(table.to_numpy(), target.to_numpy(), repeats),
        against="a statsmodels fit for each candidate",
        check=make_closeness_check(1e-9),
    )


@register_case("gpurec regress", on="cpu", needs="statsmodels")
def benchmark_regress_command(backend):
    """`gpurec regress` on 150 images with 26 features."""
    table, target = simulate_study(150, 26)
    for part, name in ((table, "features.csv"), (target, "labels.csv")):
        part.rename("{}.png".format).to_csv(name, index_label="file")
    script = (
        f"{inspect.getsource(score_with_statsmodels)}import pandas as pd\n"
        "x, y = (pd.read_csv(f, index_col=0).to_numpy() for f in ('features.csv', 'labels.csv'))\n"
        "print(f'cross-validated R² {score_with_statsmodels(x, y[:, 0], 20):.3f}')"
    )
    return Trial(
        call=lambda: run_command("regress", "features.csv", "labels.csv", "--target", "Ra"),
        baseline=lambda: run_python(script),
        against="a script with a statsmodels fit for each candidate",
        check=lambda actual, expected: expected.strip() in actual,
    )
