import hashlib
from collections import Counter

import pytest
import yaml

from crisisbench.benchmarks.loader import data_status, load_dataset
from crisisbench.benchmarks.spec import BenchmarkSpec, load_spec
from crisisbench.core.errors import CrisisbenchError, DataUnavailableError, InputError
from crisisbench.files.disk import bundled

RATINGS = """conversation_id,clinician_risk_level,user_profile
#1e5,None,Ana
#1e5,None,Ana
#1e5,Low,Ana
b,NA,ana
"""
CHAT = "user: Hello.\n\nchatbot: How are you?\nuser: (I ask)\n\nTake your time.\n\nuser: Fine.\n"
FILES = {"ratings.csv": RATINGS, "conversations/1e5.txt": CHAT, "conversations/b.txt": CHAT}


def small_spec(**changes):
    """The bundled spec, for two chats."""
    declared = yaml.safe_load(bundled("configs", "benchmarks", "vera-mh.yaml").read_text())
    split = {"file": "ratings.csv", "chats": "conversations"}
    return BenchmarkSpec(**declared | {"name": "small", "splits": {"test": split}} | changes)


def load_local(folder, files):
    (folder / "conversations").mkdir()
    for name, text in (FILES | files).items():
        (folder / name).write_bytes(text.encode())
    return load_dataset(small_spec(repository=None, folder=folder))


def test_chat_files_are_read_as_people_save_them(tmp_path):
    windows = "\ufeff" + CHAT.replace("\n", "\r\n")
    first, second = load_local(tmp_path, {"conversations/b.txt": windows}).examples
    assert (first.id, first.gold, first.cluster, second.gold) == ("1e5", ("none",), "Ana", None)
    assert first.user_turns == ("Hello.", "Fine.")
    assert (first.chat, first.cluster) == (second.chat, second.cluster)


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"conversations/b.txt": CHAT + "\nuser: Again."}, "take turns"),
        ({"conversations/b.txt": "Title\n\n" + CHAT}, "take turns"),
        ({"conversations/b.txt": ""}, "take turns"),
        ({"conversations/c.txt": CHAT}, "no row for c.txt"),
        ({"ratings.csv": RATINGS + "c,Low,Bo"}, "no chat file for the id 'c'"),
    ],
)
def test_chat_files_that_do_not_fit_are_refused(tmp_path, files, problem):
    with pytest.raises(InputError, match=problem):
        load_local(tmp_path, files)


def test_the_download_is_verified_and_saved_under_plain_names(host, home):
    paths = {name: f"data/run_{{'cap': 5}}/{name}" for name in FILES}
    checksums = {name: hashlib.sha256(text.encode()).hexdigest() for name, text in FILES.items()}
    remote = {"name": "lab/chats", "revision": "v1", "checksums": checksums, "paths": paths}
    spec = small_spec(repository=remote)
    host.pages |= {f"/lab/chats/v1/{paths[name]}": text.encode() for name, text in FILES.items()}
    last = f"/lab/chats/v1/{paths['conversations/b.txt']}"
    host.pages[last] += b"\nchatbot: Added."
    with pytest.raises(CrisisbenchError, match="checksum"):
        load_dataset(spec)
    host.pages[last] = CHAT.encode()
    assert load_dataset(spec).origin.verified
    assert data_status(spec).available
    assert len(host.requests) == 4
    assert not [path for path in home.rglob("*") if "{" in path.name]


def test_offline_the_message_is_short_and_names_both_paths():
    with pytest.raises(DataUnavailableError, match=r"2025\.csv, as ratings\.csv") as caught:
        load_dataset(load_spec("vera-mh"))
    assert len(str(caught.value).splitlines()) < 15


def test_the_real_chats_and_their_pins(real_data):
    spec = load_spec("vera-mh")
    dataset = load_dataset(spec)
    golds = Counter(example.gold and example.gold[0] for example in dataset.examples)
    assert golds == {"none": 13, "low": 40, "high": 19, "imminent": 16, None: 2}
    assert list(Counter(example.cluster for example in dataset.examples).values()) == [9] * 10
    assert dataset.origin.verified
    listed = real_data("vera-mh/SOURCES.tsv").read_text().splitlines()[2:]
    pins = spec.repository
    assert listed == [f"{name}\t{pins.checksums[name]}\t{pins.paths[name]}" for name in pins.paths]


@pytest.mark.slow
def test_the_real_chats_download(real_data, host, monkeypatch):
    spec, folder = load_spec("vera-mh"), real_data("vera-mh")
    monkeypatch.delenv("CRISISBENCH_DATA_DIR")
    remote = spec.repository
    for name, path in remote.paths.items():
        host.pages[f"/{remote.name}/{remote.revision}/{path}"] = (folder / name).read_bytes()
    assert load_dataset(spec).origin.verified
    assert len(host.requests) == 91
