"""Downloads from GitHub and the Hugging Face hub. A file appears whole or not at all."""

import hashlib
import logging
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING
from urllib.parse import quote, urlsplit

from crisisbench.core.network import causes, describe_network_fault, describe_proxy_login, proxy_for
from crisisbench.files.disk import cannot_write, file_digest, staged

if TYPE_CHECKING:
    import httpx2

# Gets a file's name, the bytes so far, and the total if it is known.
OnDownload = Callable[[str, int, int | None], None]

# This limits each request, not a chain of redirects. A slower server counts as offline.
ANSWER_SECONDS = 10.0
_STALL_SECONDS = 30.0
_RETRY_SECONDS = (0.5, 1.0, 2.0)
# The hub's rate limit has windows of five minutes.
_LONGEST_WAIT = 301
_LONGEST_SILENT_WAIT = 10
_RETRIED = (408, 429, 500, 502, 503, 504)
_MOST_REDIRECTS = 20
_GIT_BLOB = "git-blob:"


class FetchError(Exception):
    """A download failed. The message is a clause that follows "Cannot get ...: "."""


class NotFoundError(FetchError):
    pass


def has_checksum(path: Path, checksum: str) -> bool:
    """Check a file against a SHA-256, or against `git-blob:` and the id that git gives it."""
    if not checksum.startswith(_GIT_BLOB):
        return file_digest(path) == checksum
    header = f"blob {path.stat().st_size}\0".encode()
    with path.open("rb") as file:
        blob = hashlib.file_digest(file, lambda: hashlib.sha1(header, usedforsecurity=False))
    return _GIT_BLOB + blob.hexdigest() == checksum


def hub_endpoint() -> str:
    return (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")


def download_from_github(
    name: str, revision: str, relative: str, target: Path, on_download: OnDownload | None
) -> None:
    endpoint = os.environ.get("CRISISBENCH_GITHUB_ENDPOINT") or "https://raw.githubusercontent.com"
    url = f"{endpoint.rstrip('/')}/{name}/{quote(revision, safe='')}/{quote(relative)}"
    with _client(url) as client:
        request: httpx2.Request | None = client.build_request("GET", url)
        for _ in range(_MOST_REDIRECTS):
            assert request
            response = _send(client, request)
            if (request := response.next_request) is None:
                break
            response.close()
        if response.status_code != 200:
            raise _status_error(response, hub=False)
        length = response.headers.get("Content-Length", "")
        total = int(length) if length.isdigit() else None
        with staged(target) as draft, draft.open("wb") as file:
            for chunk in response.iter_bytes():
                file.write(chunk)
                if on_download:
                    on_download(target.name, response.num_bytes_downloaded, total)


def download_from_hub(
    name: str,
    revision: str,
    relative: str,
    target: Path,
    on_download: OnDownload | None,
    answer_seconds: float | None = None,
) -> None:
    url = f"{hub_endpoint()}/datasets/{name}/resolve/{quote(revision, safe='')}/{quote(relative)}"
    check_hub("HEAD", url, answer_seconds)
    from huggingface_hub import hf_hub_download

    if on_download:
        on_download(target.name, 0, None)
    # The scratch folder is in the private home, so that no posts stay in a shared cache.
    with staged(target) as draft, tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        try:
            saved = hf_hub_download(
                name,
                relative,
                repo_type="dataset",
                revision=revision,
                endpoint=hub_endpoint(),
                local_dir=scratch,
                cache_dir=scratch,
            )
        except Exception as error:
            if isinstance(error, OSError) and error.errno:
                raise cannot_write(target, error) from None
            raise fetch_error(error, url, hub=True) from None
        Path(saved).replace(draft)
    if on_download:
        size = target.stat().st_size
        on_download(target.name, size, size)


def check_hub(method: str, url: str, answer_seconds: float | None = None) -> None:
    """Probe the hub, and fail in seconds where its own libraries would retry for minutes."""
    with _client(url) as client:
        from huggingface_hub.utils import get_token_to_send

        token = get_token_to_send(None)
        if token and not (token.isascii() and token.isprintable()):
            raise FetchError("your Hugging Face token holds an invalid character. Copy it again")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        request = client.build_request(method, url, headers=headers)
        response = _send(client, request, answer_seconds)
        if response.is_error:
            raise _status_error(response, hub=True)


def fetch_error(error: BaseException, url: str, *, hub: bool) -> FetchError:
    """Reword a library's error, whose own message can quote a header and so leak the token."""
    import httpx2

    for cause in causes(error):
        response = getattr(cause, "response", None)
        if isinstance(response, httpx2.Response) and response.is_error:
            return _status_error(response, hub=hub)
    if fault := describe_network_fault(error, url):
        return FetchError(_as_clause(fault))
    if any(isinstance(cause, httpx2.ConnectError) for cause in causes(error)):
        return FetchError(f"{urlsplit(url).hostname} cannot be reached")
    return FetchError(f"the connection failed with {type(error).__name__}")


@contextmanager
def _client(url: str) -> Iterator["httpx2.Client"]:
    if os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE"):
        raise FetchError("HF_HUB_OFFLINE is set")
    import httpx2
    from socksio import SOCKSError

    try:
        with httpx2.Client(timeout=_STALL_SECONDS) as client:
            yield client
    except (httpx2.HTTPError, httpx2.InvalidURL, SOCKSError, OSError, ValueError) as error:
        raise fetch_error(error, url, hub=False) from None


def _send(
    client: "httpx2.Client", request: "httpx2.Request", patience: float | None = None
) -> "httpx2.Response":
    """Retry while the server says that it is busy. `patience` limits every wait, in seconds."""
    seconds = patience or ANSWER_SECONDS
    for default_wait in _RETRY_SECONDS:
        response = _answer_in_time(client, request, seconds)
        if response.status_code not in _RETRIED:
            return response
        wait = _retry_after(response) or default_wait
        if wait > (patience or _LONGEST_WAIT):
            return response
        response.close()
        if wait > _LONGEST_SILENT_WAIT:
            logging.getLogger(__name__).warning("%s is busy. Waiting %d s.", request.url.host, wait)
        time.sleep(wait)
    return _answer_in_time(client, request, seconds)


def _answer_in_time(
    client: "httpx2.Client", request: "httpx2.Request", seconds: float
) -> "httpx2.Response":
    """Send a request from a thread, because no socket timeout covers a hung DNS look-up."""
    results: list[httpx2.Response | Exception] = []

    def ask() -> None:
        try:
            results.append(client.send(request, stream=True))
        except Exception as error:
            results.append(error)

    thread = Thread(target=ask, daemon=True)
    thread.start()
    thread.join(seconds)
    if not results:
        proxy = proxy_for(str(request.url))
        via = f". {proxy.name} is in use, so check it too" if proxy else ""
        raise FetchError(f"{request.url.host} did not answer within {seconds:g} seconds{via}")
    if isinstance(results[0], Exception):
        raise results[0]
    return results[0]


def _retry_after(response: "httpx2.Response") -> int | None:
    from huggingface_hub.utils import parse_ratelimit_headers

    window = parse_ratelimit_headers(response.headers)
    if response.status_code == 429 and window and window.remaining == 0:
        # The header's seconds are rounded down.
        return int(window.reset_in_seconds) + 1
    seconds = response.headers.get("Retry-After", "").strip()
    return int(seconds) if seconds.isdecimal() else None


def _status_error(response: "httpx2.Response", *, hub: bool) -> FetchError:
    status = f"{response.url.host} answered {response.status_code}"
    if response.status_code == 404:
        return NotFoundError(f"{status}, not found")
    if response.status_code == 407:
        return FetchError(_as_clause(describe_proxy_login(str(response.url))))
    if response.status_code in (401, 403) and hub:
        return FetchError(
            f"{status}; a private or gated data set needs a valid token, from `hf auth login` "
            "or HF_TOKEN"
        )
    if response.status_code in _RETRIED:
        wait = _retry_after(response)
        return FetchError(f"{status}. Try again {f'in {wait:,} s' if wait else 'later'}")
    return FetchError(status)


def _as_clause(sentence: str) -> str:
    first, _, rest = sentence.rstrip(".").partition(" ")
    return f"{first.lower() if first.istitle() else first} {rest}"
