"""Names the proxy or certificate that made a connection fail.

A library's own message is never repeated: it can hold a proxy's password or a request's headers.
"""

import os
import ssl
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")
# Classes of httpx2, socksio and aiohttp, by name so that none is imported.
_PROXY_UNREACHABLE = {"ConnectError", "ConnectTimeout", "ClientProxyConnectionError"}
_PROXY_REFUSED = {"ProxyError", "ClientHttpProxyError"}
# OpenSSL's codes for a certificate that no bundle would fix.
_CERTIFICATE_FAULTS = {
    9: "is not valid yet. Check this machine's clock",
    10: "has expired. Check the address and this machine's clock",
    **dict.fromkeys((62, 64), "is for another host. Check the address"),
}


@dataclass(frozen=True)
class Proxy:
    # The prefix of the variable's name: http, https or all.
    setting: str
    scheme: str
    # The host and port, without the login. None if the setting is not a URL.
    host: str | None

    @property
    def name(self) -> str:
        lower = f"{self.setting}_proxy"
        variable = next((name for name in (lower, lower.upper()) if os.environ.get(name)), None)
        host = f" {self.host}" if self.host else ""
        return f"The proxy{host} in {variable or 'the system settings'}"


def describe_network_fault(error: BaseException, url: str) -> str | None:
    """Describe the proxy or certificate that made a request fail, or return None.

    Pass what making the client raised too: a bad setting fails there, as an OSError, a
    ValueError or an InvalidURL.
    """
    chain = list(causes(error))
    if any(isinstance(cause, OSError) for cause in chain) and (bundle := _unusable_bundle()):
        return bundle
    for setting, address in getproxies().items():
        if setting in ("http", "https", "all") and address:
            given = _read_proxy(setting, address)
            if given.host is None or given.scheme not in _PROXY_SCHEMES:
                return f"{given.name} is not an http://, https:// or socks5:// URL. Correct it."
    host, proxy = urlsplit(url).hostname, proxy_for(url)
    if failed := [cause for cause in chain if isinstance(cause, ssl.SSLCertVerificationError)]:
        fault = _CERTIFICATE_FAULTS.get(
            getattr(failed[-1], "verify_code", 0),
            "is not trusted. If your network has its own certificate authority, set SSL_CERT_FILE "
            "to a bundle that includes it",
        )
        return f"The certificate of {host}{' or of its proxy' if proxy else ''} {fault}."
    if any(type(cause) is ssl.SSLError for cause in chain):
        via = f" {proxy.name} is on the way." if proxy else ""
        return f"No TLS connection could be made to {host}. Check that it serves https.{via}"
    return _proxy_fault(proxy, class_names(error), host) if proxy else None


def _proxy_fault(proxy: Proxy, kinds: set[str], host: str | None) -> str | None:
    or_bypass = f"or add {host} to NO_PROXY"
    if "SOCKSError" in kinds:
        return f"{proxy.name} does not speak SOCKS5. Check its scheme and port."
    if kinds & _PROXY_REFUSED and "ClientProxyConnectionError" not in kinds:
        return f"{proxy.name} refused to connect to {host}. Check its login, {or_bypass}."
    if kinds & _PROXY_UNREACHABLE:
        return f"{proxy.name} cannot be reached. Check that it is running, {or_bypass}."
    return None


def describe_proxy_login(url: str) -> str:
    """Explain HTTP 407, which arrives as a response, not an exception, over plain http."""
    proxy = proxy_for(url)
    return (
        f"{proxy.name if proxy else 'A proxy on the way'} wants a login (HTTP 407). "
        "Give it in the proxy's URL, as http://USER:PASSWORD@HOST:PORT."
    )


def proxy_for(url: str) -> Proxy | None:
    parts, proxies = urlsplit(url), getproxies()
    setting = next((name for name in (parts.scheme, "all") if proxies.get(name)), None)
    if setting is None or proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    return _read_proxy(setting, proxies[setting])


def causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def class_names(error: BaseException) -> set[str]:
    """Return the class names of an error and of its causes, base classes included."""
    return {kind.__name__ for cause in causes(error) for kind in type(cause).__mro__}


def _read_proxy(setting: str, address: str) -> Proxy:
    try:
        parts = urlsplit(address if "://" in address else f"http://{address}")
        port = f":{parts.port}" if parts.port else ""
    except ValueError:
        return Proxy(setting, "", None)
    # An unescaped / ? or # in a password would make the login look like the host.
    readable = parts.hostname and "@" not in parts.path + parts.query + parts.fragment
    return Proxy(setting, parts.scheme, f"{parts.hostname}{port}" if readable else None)


def _unusable_bundle() -> str | None:
    if not (path := os.environ.get("SSL_CERT_FILE")):
        return None
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
    except OSError as error:
        fault = "holds no certificate" if isinstance(error, ssl.SSLError) else "cannot be read"
        return f"SSL_CERT_FILE names {path}, which {fault}. Correct the variable or unset it."
    return None
