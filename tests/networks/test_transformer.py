import pickle

import numpy as np
import pandas as pd
import pytest

import gpurec

pytest.importorskip("sklearn")

from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

NOISE = np.random.default_rng(0).uniform(0.05, 0.6, 16)
IMAGES = np.linspace(0, 1, 10) + NOISE[:, None, None] * np.random.default_rng(1).random(
    (16, 10, 10)
)


def test_grid_search_finds_informative_threshold():
    model = make_pipeline(gpurec.NetworkFeatures(), StandardScaler(), Ridge(10))
    # At a threshold of 0 every image gives the complete graph.
    search = GridSearchCV(model, {"networkfeatures__threshold": [0, 0.9]}, cv=2).fit(IMAGES, NOISE)
    assert search.best_params_ == {"networkfeatures__threshold": 0.9}
    assert search.best_score_ > 0.3
    assert pickle.loads(pickle.dumps(search)).predict(list(IMAGES[:3])).shape == (3,)


def test_named_output_equals_the_function():
    options = {"resize": 6, "sources": 9, "statistics": True, "backend": gpurec.Backend("cpu")}
    step = clone(gpurec.NetworkFeatures(**options).set_output(transform="pandas"))
    expected = gpurec.network_features(IMAGES[:3], **options)
    pd.testing.assert_frame_equal(step.fit_transform(IMAGES[:3]), expected)


def test_fit_rejects_invalid_option():
    with pytest.raises(ValueError, match="threshold"):
        gpurec.NetworkFeatures(threshold=2).fit(IMAGES)


def test_clone_has_own_output_setting_and_no_fitted_state():
    step = gpurec.NetworkFeatures().set_output(transform="default").fit(IMAGES)
    copy = clone(step).set_output(transform="pandas")
    assert isinstance(step.transform(IMAGES[:2]), np.ndarray)
    assert isinstance(copy.transform(IMAGES[:2, :6]), pd.DataFrame)


def test_transform_rejects_other_size_than_fit():
    with pytest.raises(gpurec.InputError, match="a training image has 10×10 pixels"):
        gpurec.NetworkFeatures().fit(IMAGES).transform(IMAGES[:2, :6])
