"""Finds the address that requests go to, and the key that goes with them."""

import os
import re
from base64 import b64encode
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from crisisbench.core.chat import Deployment
from crisisbench.core.errors import InputError
from crisisbench.core.network import proxy_for
from crisisbench.models.choice import ModelChoice, ModelOptions
from crisisbench.models.protocols import CredentialError, FatalError
from crisisbench.models.providers import Service
from crisisbench.models.reply_checks import SHORTEST_KEY


@dataclass(frozen=True)
class Address:
    """A base URL, with the parts that may be secret held apart. None is the provider's own."""

    url: str | None = None
    query: dict[str, str] = field(default_factory=dict, repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Access:
    deployment: Deployment
    address: Address
    # The address that requests go to, without credentials.
    url: str
    # The server's name in messages.
    server: str
    timeout: float
    key_variable: str | None
    key: str | None = field(repr=False)
    # What to check when a base URL does not serve the API.
    base_url_hint: str
    # How to sign in, where the SDK can do without a key.
    sign_in: str | None = None

    @property
    def secrets(self) -> tuple[str, ...]:
        return (self.key, *self.address.secrets) if self.key else self.address.secrets

    @property
    def long_secrets(self) -> list[str]:
        """The secrets that are too long to be placeholders, or parts of a model's name."""
        return [secret for secret in self.secrets if len(secret) >= SHORTEST_KEY]

    @property
    def aiohttp_can_connect(self) -> bool:
        """Whether the faster aiohttp can be used. It lacks SOCKS, and may skip ALL_PROXY."""
        proxy = proxy_for(self.url)
        return proxy is None or (proxy.setting != "all" and not proxy.scheme.startswith("socks"))


def find_address(choice: ModelChoice, service: Service) -> Address:
    if choice.options.base_url is not None:
        return _parse(choice.options.base_url, "--base-url")
    if service.url_variable and (configured := os.environ.get(service.url_variable)):
        return _parse(configured, service.url_variable)
    if service.host is None and service.url_variable:
        raise InputError(
            f"{choice.provider}:{choice.model} needs the resource's address. "
            f"Set {service.url_variable}, or add --base-url."
        )
    if service.host is None:
        raise InputError(
            f"{choice.provider}:{choice.model} needs the server's address. "
            "Add --base-url, such as http://localhost:8000/v1."
        )
    return Address()


def _parse(url: str, source: str) -> Address:
    # The URL may hold a password, so the message does not repeat it.
    malformed = InputError(f"{source} is not a URL such as http://localhost:8000/v1.")
    try:
        parts = urlsplit(url.strip())
        (parts.hostname or "").encode("idna")
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        raise malformed from None
    if not usable or re.search(r"[\x00-\x20\x7f]", url.strip()):
        raise malformed
    login, _, host = parts.netloc.rpartition("@")
    query = dict(parse_qsl(parts.query))
    headers, secrets = {}, list(query.values())
    if login:
        user, _, password = (unquote(part) for part in login.partition(":"))
        basic = b64encode(f"{user}:{password}".encode()).decode()
        headers["Authorization"] = f"Basic {basic}"
        secrets += [password or user, basic]
    path = parts.path.rstrip("/").removesuffix("/chat/completions")
    return Address(f"{parts.scheme}://{host.lower()}{path}", query, headers, tuple(secrets))


def open_access(
    service: Service,
    deployment: Deployment,
    address: Address,
    options: ModelOptions,
    base_url_hint: str,
) -> Access:
    variables = (options.api_key_env,) if options.api_key_env else service.key_variables
    variable = next((name for name in variables if os.environ.get(name, "").strip()), None)
    if variables and variable is None and (options.api_key_env or not service.sign_in):
        raise CredentialError(_missing_key(variables, deployment))
    key = os.environ[variable].strip() if variable else None
    if key and not (key.isascii() and key.isprintable()):
        raise CredentialError(
            f"{variable} holds a character that is not valid in a key. Copy the key again."
        )
    server = f"The server at {address.url}" if address.url else str(service.name)
    url = address.url or f"https://{service.host}"
    return Access(
        deployment,
        address,
        url,
        server,
        options.timeout,
        variable,
        key,
        base_url_hint,
        service.sign_in,
    )


def first_set(variables: tuple[str, ...]) -> str | None:
    return next(filter(None, (os.environ.get(name, "").strip() for name in variables)), None)


def find_region(variables: tuple[str, ...], configured: str | None = None) -> str:
    """Return a cloud's region. There is no default, since it decides where the texts go."""
    region = first_set(variables) or configured
    if not region or not re.fullmatch(r"[a-z0-9-]+", region):
        raise FatalError(f"Set {' or '.join(variables)} to the id of the region to send texts to.")
    return region


def _missing_key(variables: tuple[str, ...], deployment: Deployment) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", variables[0]):
        # This may be the key itself, given by mistake.
        return (
            "--api-key-env takes the name of an environment variable, and no such variable is set."
        )
    name = f"{deployment.provider}:{deployment.model}"
    return f"{name} needs a key. Set {' or '.join(variables)} and run the command again."
