import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics

from keras_models import scores
from keras_models.datasets.sampling import balanced_batches


def test_class_scores_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    labels, logits = rng.choice(3, 200, p=[0.1, 0.8, 0.1]), rng.normal(size=(200, 3))
    found, predicted = scores.class_scores(labels, logits), logits.argmax(axis=1)
    assert found.pop("confusion_matrix") == metrics.confusion_matrix(labels, predicted).tolist()
    assert found == pytest.approx(
        {
            "test_accuracy": metrics.accuracy_score(labels, predicted),
            "test_balanced_accuracy": metrics.balanced_accuracy_score(labels, predicted),
            "test_loss": metrics.log_loss(labels, softmax(logits, axis=1)),
            "majority_share": np.mean(labels == 1),
        }
    )


def test_the_report_exposes_a_constant_answer():
    constant = scores.class_scores(np.repeat([0, 1], [19, 1]), np.tile([1.0, 0.0], (20, 1)))
    assert scores.report(constant, ["healthy", "ill"]).splitlines()[1:] == [
        "         healthy  ill",
        "healthy       19    0",
        "    ill        1    0",
        "Test accuracy: 95.00% (majority class: 95.00%)",
        "Balanced accuracy: 50.00% (chance: 50.00%)",
    ]


def test_many_classes_are_reported_without_a_matrix():
    perfect = scores.class_scores(np.arange(30), np.eye(30))
    assert scores.report(perfect, [f"c{n}" for n in range(30)]).splitlines()[29] == "c29: 1 of 1 right"


def test_a_resumed_training_gets_the_same_batches():
    batches = balanced_batches(np.arange(20), np.arange(20) // 15, 4, seed=0)
    np.testing.assert_array_equal(list(batches.take(12))[5:], list(batches.skip(5).take(7)))


def test_every_batch_is_balanced():
    labels = np.repeat([0, 1], [95, 5])
    batches = np.array(list(balanced_batches(np.arange(100) + 7, labels, 10, seed=0).take(200))) - 7
    assert (labels[batches].sum(axis=1) == 5).all() and len(np.unique(batches)) == 100


def test_per_class_scores_equal_scikit_learns(rng):
    labels, logits = rng.integers(3, size=50), rng.normal(size=(50, 4)) * [1, 1, 0, 1] - [0, 0, 9, 0]
    found = scores.per_class_scores(scores.confusion(labels, logits), "abcd")
    expected = metrics.precision_recall_fscore_support(labels, logits.argmax(axis=1), zero_division=0)
    np.testing.assert_allclose([list(each.values()) for each in found.values()], np.transpose(expected))
