import tempfile
import tracemalloc

import pytest

from crisisbench.core.errors import CrisisbenchError
from crisisbench.core.examples import Gold
from crisisbench.core.records import compact, dict_parts, digest, digest_of_parts, list_parts
from crisisbench.core.sequences import Keyed, Lazy, Spool


@pytest.fixture(autouse=True)
def _hold_few(monkeypatch):
    monkeypatch.setattr("crisisbench.core.sequences.HELD", 3)


@pytest.mark.parametrize("size", [0, 3, 4, 10])
@pytest.mark.parametrize("make", [Spool, lambda items: Lazy(str, items)])
def test_reads_as_a_list_does(make, size):
    items = [f"é\ud83d{number}" * number for number in range(size)]
    found = make(items)
    assert list(found) == items
    assert found == tuple(items)
    assert found != [*items, ""]
    assert [found[at] for at in range(-size, size)] == items * 2
    assert list(found[8:1:-2]) == items[8:1:-2]
    with pytest.raises(IndexError):
        found[size]


def test_a_spool_can_be_read_between_appends():
    spool = Spool(range(6))
    assert spool[3] == 3
    spool.append(6)
    assert list(spool) == list(range(7))


def test_later_items_take_no_memory():
    tracemalloc.start()
    spool = Spool(str(number) * 50_000 for number in range(100))
    lazy = Lazy(str.upper, spool)
    assert sum(map(len, lazy)) == 9_500_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_500_000


def test_a_temporary_folder_that_takes_no_file_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(CrisisbenchError, match="set TMPDIR"):
        Spool(range(4))


def test_keyed_is_the_dict_of_its_pairs():
    assert Keyed("abca", Spool(range(4))) == {"a": 3, "b": 1, "c": 2}
    assert Keyed("abc", []) == {}


@pytest.mark.parametrize("size", [0, 1, 256, 257, 600])
def test_a_digest_in_parts_is_that_of_the_whole(size):
    whole = {f"é{number}": [number, "\n"] for number in range(size)}
    assert digest_of_parts(dict_parts(sorted(whole.items()))) == digest(whole)
    assert digest_of_parts(list_parts(whole.values())) == digest(list(whole.values()))


def test_a_copy_of_a_compact_row_changes_no_other():
    first, second = (compact(Gold(id=name, labels=("x",))) for name in "ab")
    assert first.labels is second.labels
    assert first.model_copy(update={"characters": 1}).model_fields_set > {"id", "labels"}
    assert second.model_fields_set == {"id", "labels"}
    assert second == Gold(id="b", labels=("x",))


def test_a_spool_reads_items_that_straddle_or_exceed_its_read_ahead():
    items, spool = [str(size) * size for size in (1, 2, 30, 9000, 4, 2000, 2100, 5)], Spool()
    for count, item in enumerate(items, 1):
        spool.append(item)
        assert list(spool) == items[:count]
        assert list(reversed(spool)) == items[:count][::-1]
