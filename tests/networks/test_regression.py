import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gpurec import InputError, network_features, regress

sm = pytest.importorskip("statsmodels.api")

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(40, 6)), [f"i{n}" for n in range(40)], list("abcdef"))
TARGET = (1 + 2 * TABLE.b - TABLE.e + 0.3 * TABLE.a + RNG.normal(size=40)).rename("Ra")


def fit_ols(table, target):
    return sm.OLS(target, table.assign(intercept=1.0)[["intercept", *table]]).fit()


def select_stepwise(table, target, criterion):
    selected = []
    while True:
        options = [selected, *([*selected, name] for name in table if name not in selected)]
        best = min(options, key=lambda names: getattr(fit_ols(table[names], target), criterion))
        if best == selected:
            return selected
        selected = best


@pytest.mark.parametrize("select", ["bic", "aic", "all"])
def test_tables_equal_statsmodels_and_scipy(select):
    model = regress(TABLE, TARGET, select=select, repeats=1)
    fit = fit_ols(
        TABLE if select == "all" else TABLE[select_stepwise(TABLE, TARGET, select)], TARGET
    )
    assert list(model.coefficients.index) == list(fit.params.index)
    assert_allclose(model.coefficients.T[:4], [fit.params, fit.bse, fit.tvalues, fit.pvalues])
    assert_allclose([model.r2, model.adjusted_r2], [fit.rsquared, fit.rsquared_adj])
    assert_allclose(model.predict(TABLE), fit.fittedvalues)
    assert_allclose(model.correlations.loc["e"], stats.pearsonr(TABLE.e, TARGET))


def test_each_fold_chooses_and_fits_without_its_own_rows():
    table, target = TABLE[["a", "b", "e"]][:14], TARGET[:14]
    expected = []
    for row in table.index:
        selected = select_stepwise(table.drop(row), target.drop(row), "bic")
        weights = fit_ols(table.drop(row)[selected], target.drop(row)).params
        expected.append(weights @ [1, *table.loc[row, selected]])
    model = regress(table, target, folds=14, repeats=1)
    assert_allclose(model.predictions.held_out, expected)
    assert_allclose(model.cv_r2, 1 - np.mean((target - expected) ** 2) / np.var(target))


def test_noise_fits_in_sample_but_not_in_cross_validation():
    rng = np.random.default_rng(1)
    model = regress(rng.normal(size=(40, 60)), rng.normal(size=40), repeats=3)
    assert model.adjusted_r2 > 0.3
    assert model.cv_r2 < 0


def test_groups_keep_copies_of_a_part_in_one_fold():
    rng = np.random.default_rng(2)
    x, y = rng.normal(size=(12, 11)).repeat(5, axis=0), rng.normal(size=12).repeat(5)
    assert regress(x, y, select="all", repeats=2, groups=range(60)).cv_r2 == pytest.approx(1)
    assert regress(x, y, select="all", repeats=2, groups=np.arange(60) // 5).cv_r2 < 0


@pytest.mark.parametrize("select", ["bic", "all"])
def test_units_duplicates_and_constants_change_nothing(select):
    plain = regress(TABLE, TARGET, select=select, repeats=2)
    rescaled = TABLE.assign(b=TABLE.b * 1e-12, e=TABLE.e * 1e9, duplicate=TABLE.b / 7, flat=0.1)
    model = regress(rescaled, np.exp(TARGET[::-1]), log=True, select=select, repeats=2)
    assert_allclose(model.predictions, plain.predictions)
    assert_allclose(model.coefficients.p_value, plain.coefficients.p_value)
    assert_allclose(model.predict(rescaled), np.exp(plain.predictions.fitted))


def test_missing_values_are_reported():
    with pytest.warns(UserWarning, match=r"2 of 40 rows have no Ra .*i0"):
        assert len(regress(TABLE, TARGET[2:], repeats=1).predictions) == 38
    with pytest.warns(UserWarning, match=r"1 of 40 rows have missing features .*i0, in b"):
        model = regress(TABLE.assign(b=TABLE.b[1:]), TARGET, repeats=1)
    assert_allclose(model.predictions, regress(TABLE[1:], TARGET[1:], repeats=1).predictions)
    with pytest.warns(UserWarning, match="missing in most rows are dropped: b"):
        assert (
            "b" not in regress(TABLE.assign(b=TABLE.b[30:]), TARGET, repeats=1).correlations.index
        )


@pytest.mark.parametrize("target_noise", [0, 0.01])
def test_replicates_stay_in_one_fold_by_default(target_noise):
    rng, parts = np.random.default_rng(3), np.arange(60) // 5
    x = rng.normal(size=(12, 25))[parts] + 0.02 * rng.normal(size=(60, 25))
    y = rng.normal(size=12)[parts] + target_noise * rng.normal(size=60)
    model = regress(x, y, repeats=2)
    assert (model.group_count, model.cv_r2) == (12, regress(x, y, repeats=2, groups=parts).cv_r2)


def test_offsets_change_only_intercept():
    expected, actual = (regress(TABLE + offset, TARGET, repeats=1) for offset in (0, 1e8))
    assert_allclose(actual.coefficients[1:], expected.coefficients[1:], rtol=1e-5)
    assert_allclose(actual.predict(TABLE + 1e8), expected.predict(TABLE), atol=1e-6)


def test_numbers_of_object_dtype_are_features():
    table = TABLE.astype({"b": object}).assign(kind="paper")
    assert regress(table, TARGET, repeats=1).r2 == regress(TABLE, TARGET, repeats=1).r2
    table.loc["i3", "b"] = "broken"
    with pytest.raises(InputError, match="i3 has 'broken'"):
        regress(table, TARGET)


def test_predict_rejects_features_with_other_options_or_size():
    images = np.random.default_rng(4).random((10, 8, 8))
    table = network_features(images, threshold=0.8)
    model = regress(table, np.arange(10.0), repeats=1)
    stored = pd.DataFrame(table.to_dict()).assign(
        parameters="gpurec=0.1.0 sigma=75.0 threshold=0.8"
    )
    assert_allclose(model.predict(stored), model.predictions.fitted)
    for features in (
        network_features(images[:2], threshold=0.9),
        network_features(images[:2, :6], threshold=0.8),
        stored.assign(parameters="sigma=75.0 threshold=0.9"),
    ):
        with pytest.raises(InputError, match="fitted to features computed with"):
            model.predict(features)


@pytest.mark.parametrize(
    ("rows", "target", "options", "message"),
    [
        (40, TARGET, {"log": True}, "needs a positive Ra"),
        (40, TARGET.reset_index(drop=True), {}, "nothing in common"),
        (40, TARGET.to_numpy()[1:], {}, "one value for each of 40"),
        (40, TARGET * 0, {}, "whose Ra varies"),
        (40, TARGET.round().clip(0, 3), {}, "only 4 values of Ra.*`groups=`"),
        (5, TARGET, {}, "needs 8 rows"),
        (8, TARGET, {"select": "all"}, "too few"),
        (40, TARGET, {"folds": 1}, "`folds=`"),
    ],
)
def test_invalid_input_is_rejected(rows, target, options, message):
    with pytest.raises(InputError, match=message):
        regress(TABLE[:rows], target, **options)


def test_figure_shows_the_predictions_and_users_text(tmp_path):
    model = regress(TABLE.rename(columns={"b": r"$\b$"}), TARGET.rename(r"a$\x$"), repeats=1)
    figure = model.plot()
    figure.savefig(tmp_path / "a.png", dpi=30)
    for ax, column in zip(figure.axes, ("fitted", "held_out"), strict=False):
        assert_allclose(ax.collections[0].get_offsets(), model.predictions[["actual", column]])
