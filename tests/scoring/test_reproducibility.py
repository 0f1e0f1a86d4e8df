"""The same bits whatever the Python, the CPU and the hash seed."""

from fractions import Fraction

import numpy as np

from crisisbench.benchmarks.spec import load_spec
from crisisbench.core.chat import Reply, Stop
from crisisbench.scoring.cases import _pairings
from crisisbench.scoring.resampling import _add_in_order, cluster_table
from crisisbench.store.assembly import account_for


def test_floats_are_added_as_python_3_11_adds_them():
    # From Python 3.12, `sum` gives 1.0.
    assert cluster_table([[[0.1]] * 10]).tolist() == [[0.9999999999999999, 10]]
    spending = account_for([Reply(text="", stop=Stop.DONE, cost=0.1)] * 10).spending
    assert spending.cost == 0.9999999999999999


def test_weighted_sums_round_once_for_each_line_in_order():
    random = np.random.RandomState(0)
    weights = random.randint(0, 500, (20, 40)).astype(float)
    lines = random.randint(-45, 45, (40, 2)) / 9
    expected = np.zeros((20, 2))
    for row, column in np.ndindex(expected.shape):
        for weight, value in zip(weights[row], lines[:, column], strict=True):
            exact = Fraction(expected[row, column]) + Fraction(weight) * Fraction(value)
            expected[row, column] = float(exact)
    assert _add_in_order(weights, lines).tolist() == expected.tolist()


def test_confusions_come_in_the_order_of_their_labels():
    taxonomy = load_spec("cradle").taxonomy
    gold = tuple(sorted(label for label in taxonomy.labels if label.endswith("_ongoing")))
    predicted = tuple(label.replace("_ongoing", "_past") for label in gold)
    assert list(_pairings(taxonomy, gold, predicted)) == list(zip(gold, predicted, strict=True))
