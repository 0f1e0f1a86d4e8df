import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crisisbench.tasks.parsing.json_answers import BrokenJsonError, Fields, find_json

words = st.text("ab \"'\\{}[]:,/#\né😀", max_size=8)
values = st.recursive(
    words, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3)
)


def plain(value):
    if isinstance(value, Fields):
        return {key: plain(each) for key, each in value}
    return [plain(each) for each in value] if isinstance(value, list) else value


@settings(derandomize=True, database=None, deadline=None, max_examples=80)
@given(values, st.sampled_from([None, 2]))
def test_strict_json_reads_as_the_standard_library_reads_it(value, indent):
    written = json.dumps({"key": value}, indent=indent)
    (found,) = find_json(f"Before {written} after")
    assert plain(found.value) == {"key": value}
    assert (found.start, found.end) == (7, 7 + len(written))


def test_numbers_and_repeated_keys_are_kept_as_written():
    assert find_json("{score: 4, score: 4.50}")[0].value == (("score", "4"), ("score", "4.50"))


def test_brackets_in_prose_are_not_json():
    assert find_json("A set {a, b}, a citation [1] and a face :{") == []


@pytest.mark.parametrize("text", ['{"score": 4', '{"score" 4}', '{"a":' * 40 + "1" + "}" * 40])
def test_broken_json_is_never_completed(text):
    with pytest.raises(BrokenJsonError):
        find_json(text)
