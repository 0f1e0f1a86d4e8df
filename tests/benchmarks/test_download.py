import socket
import time

import pytest

from crisisbench.api import demo
from crisisbench.benchmarks import download
from crisisbench.benchmarks.loader import load_dataset
from crisisbench.benchmarks.spec import BenchmarkSpec
from crisisbench.core.errors import DataUnavailableError

BODY = b"id,text,label\n1,A fine day,no_crisis\n2,I cannot calm down,anxiety_crisis\n"
COMMIT = "a" * 40
TOKEN = "hf_example"


def posts(source):
    remote = {source: {"name": "lab/posts", "revision": COMMIT}}
    return BenchmarkSpec(name="posts", taxonomy="bhh", splits={"test": {"file": "t.csv"}}, **remote)


@pytest.fixture(params=["hub", "repository"])
def spec(request, host, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    host.publish("lab/posts", COMMIT, {"t.csv": BODY})
    host.pages[f"/lab/posts/{COMMIT}/t.csv"] = host.pages["/moved"] = BODY
    return posts(request.param)


@pytest.fixture
def waits(monkeypatch):
    seconds = []
    monkeypatch.setattr(time, "sleep", seconds.append)
    return seconds


def reason(spec):
    with pytest.raises(DataUnavailableError) as caught:
        load_dataset(spec)
    assert TOKEN not in str(caught.value)
    return str(caught.value).splitlines()[0]


@pytest.mark.slow
def test_the_time_limit_is_for_each_redirect(spec, host, monkeypatch):
    monkeypatch.setattr(download, "ANSWER_SECONDS", 1)
    host.delay = 0.13
    host.script = [(307, {"Location": "/moved"})] * 8
    assert load_dataset(spec).origin.verified
    assert not host.script


def test_a_busy_server_is_asked_again_when_it_says(spec, host, waits):
    host.script = [(429, {"Retry-After": "7"}), (503, {})]
    assert load_dataset(spec).origin.rows == 2
    assert waits == [7, 1]


def test_the_end_of_the_hubs_rate_limit_window_is_awaited(spec, host, waits):
    host.script = [(429, {"RateLimit": '"resolvers";r=0;t=280'})]
    assert load_dataset(spec).origin.rows == 2
    assert waits == [281]


def test_a_long_wait_is_left_to_the_user(spec, host, waits):
    host.script = [(429, {"Retry-After": "3600"})]
    assert "429. Try again in 3,600 s" in reason(spec)
    assert not waits


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_that_wants_a_login_is_named(spec, host, monkeypatch, scheme):
    address = f"127.0.0.1:{host.server_port}"
    monkeypatch.delenv("no_proxy")
    monkeypatch.setenv(f"{scheme}_proxy", f"http://me:secret@{address}")
    for variable in ("HF_ENDPOINT", "CRISISBENCH_GITHUB_ENDPOINT"):
        monkeypatch.setenv(variable, f"{scheme}://{address}")
    host.script = [(407, {})]
    line = reason(spec)
    assert f"the proxy {address} in {scheme}_proxy" in line
    assert "login" in line
    assert "secret" not in line


def test_a_socks_proxy_that_is_down_is_named(spec, monkeypatch):
    monkeypatch.delenv("no_proxy")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{unused.getsockname()[1]}")
        assert "in ALL_PROXY cannot be reached" in reason(spec)


def test_a_stale_certificate_bundle_is_named(spec, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "gone.pem"))
    assert "SSL_CERT_FILE names" in reason(spec)


def test_the_hub_login_goes_to_the_hub_alone(spec, host, monkeypatch, tmp_path):
    monkeypatch.delenv("HF_TOKEN")
    (tmp_path / "hf").mkdir()
    (tmp_path / "hf/token").write_text(f"{TOKEN}\n")
    load_dataset(spec)
    assert {sent for _, sent in host.requests} == {f"Bearer {TOKEN}" if spec.hub else None}


def test_a_refused_or_garbled_token_is_never_shown(host, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    # The first answer lets the library itself meet the refusal.
    host.script = [(200, {}), (401, {})]
    assert "hf auth login" in reason(posts("hub"))
    monkeypatch.setenv("HF_TOKEN", f"{TOKEN}\N{HORIZONTAL ELLIPSIS}")
    assert "Copy it again" in reason(posts("hub"))


def test_the_demo_falls_back_when_the_hub_never_answers(host, monkeypatch):
    monkeypatch.setattr(demo, "_ANSWER_SECONDS", 0.1)
    host.fault = "hang"
    assert demo.run_demo().run.manifest.data.benchmark == "probes"
    assert len(host.requests) <= 1


def test_training_on_a_file_downloads_nothing(host, cli, tmp_path):
    labels = ("no_crisis", "selfharm_past")
    rows = "".join(f"{n},{labels[n % 2]} post {n},{labels[n % 2]}\n" for n in range(40))
    (tmp_path / "mine.csv").write_text(f"id,text,labels\n{rows}")
    arguments = ("--base", "baseline:tfidf", "--data", tmp_path / "mine.csv")
    assert "not on this machine" in cli("train", *arguments, "--out", tmp_path / "out").err
    assert not host.requests
