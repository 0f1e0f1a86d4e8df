"""The same bits whatever the Python, the CPU and the hash seed."""

from crisisbench.benchmarks.spec import load_spec
from crisisbench.core.chat import Reply, Stop
from crisisbench.scoring.cases import _pairings
from crisisbench.store.assembly import account_for


def test_floats_are_added_as_python_3_11_adds_them():
    # From Python 3.12, `sum` gives 1.0.
    spending = account_for([Reply(text="", stop=Stop.DONE, cost=0.1)] * 10).spending
    assert spending.cost == 0.9999999999999999


def test_confusions_come_in_the_order_of_their_labels():
    taxonomy = load_spec("cradle").taxonomy
    gold = tuple(sorted(label for label in taxonomy.labels if label.endswith("_ongoing")))
    predicted = tuple(label.replace("_ongoing", "_past") for label in gold)
    assert list(_pairings(taxonomy, gold, predicted)) == list(zip(gold, predicted, strict=True))
