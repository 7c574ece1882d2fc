import numpy as np
from sklearn.preprocessing import StandardScaler

from keras_models.tables import features

TRAIN = np.arange(6)


def encoded(values):
    return features.encode_features(values, features.fit_features({"a": values}, TRAIN)["a"])


def test_numbers_are_standardised_on_the_training_rows():
    values = 1.7e9 + np.array([3, 1, np.nan, 4, 1, 5, 900, np.nan])
    expected = StandardScaler().fit(values[TRAIN, None]).transform(values[:, None])
    np.testing.assert_allclose(encoded(values), np.c_[np.nan_to_num(expected), np.isnan(values)], rtol=1e-5)


def test_sparse_and_constant_numbers():
    assert encoded(np.array([0, 0, 0, 0, 3, 3, 6.0]))[:, 0].tolist() == [0, 0, 0, 0, 1, 1, 2]
    assert encoded(np.array([8.0] * 6 + [10]))[:, 0].tolist() == [0] * 6 + [0.25]


def test_rare_missing_and_unseen_categories_are_zeros():
    assert (encoded([*"babac", "", "d", "d"]) @ [1, 2]).tolist() == [2, 1, 2, 1, 0, 0, 0, 0]
    assert features.fit_features({"name": [*"abcdef"], "empty": np.full(6, np.nan)}, TRAIN) == {}


def test_control_points_lie_at_quantiles_and_categories():
    columns = {"w": np.array([1, 2, 3, 10, 1000, np.nan, -5, 6.5]), "kind": [*"aabbbbcc"], "all": np.ones(8)}
    fitted = features.fit_coordinates(columns, TRAIN)
    assert {
        title: features.encode_coordinate(columns[title], each).tolist() for title, each in fitted.items()
    } == {
        "w": [0, 0.25, 0.5, 0.75, 1, 0.5, 0, 0.625],
        "kind": [0.5, 0.5, 1, 1, 1, 1, 0, 0],
    }
