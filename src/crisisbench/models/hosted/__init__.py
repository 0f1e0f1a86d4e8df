"""Models behind a chat API. Each provider's module supplies a `Dialect`, or a `route` to one."""

import pkgutil
from urllib.parse import urlsplit

from crisisbench.core.chat import Deployment
from crisisbench.core.errors import InputError, unknown_choice
from crisisbench.models.choice import ModelChoice
from crisisbench.models.hosted.credentials import Access, find_address, open_access
from crisisbench.models.hosted.dialect import Dialect, Route, with_routing
from crisisbench.models.hosted.sampling import plan_sampling
from crisisbench.models.protocols import BatchService, ChatModel, HostedModel
from crisisbench.models.providers import PROVIDERS, Provider, makers_name
from crisisbench.settings.groups import flag_for

__all__ = ["prepare_hosted", "refuse_misplaced_options"]


def prepare_hosted(choice: ModelChoice) -> HostedModel:
    """Work out what will be sent, and where. It imports no SDK and needs no key."""
    hosted = [prefix for prefix, provider in PROVIDERS.items() if provider.kind == "hosted"]
    if choice.provider not in hosted:
        raise unknown_choice("hosted provider", choice.provider, hosted)
    provider = PROVIDERS[choice.provider]
    refuse_misplaced_options(choice)
    dialect, service, address = _route(choice, provider)
    host = urlsplit(address.url).hostname if address.url else service.host
    known = provider.model_id(choice.model) or ""
    name = makers_name(known) if provider.cloud_ids else known
    own_host = bool(known) and host == service.host
    plan = plan_sampling(choice, name, dialect.sampling, host, own_host=own_host)
    deployment = Deployment(
        provider=choice.provider,
        model=choice.model,
        endpoint=address.url,
        sent=with_routing(dialect.settings(plan, choice), choice, host),
        output_cap=plan.output_cap,
        departures=plan.departures,
    )

    def access() -> Access:
        return open_access(service, deployment, address, choice.options, dialect.base_url_hint)

    # `calls` brings in asyncio, which a fully cached run does not wait for.
    def connect() -> ChatModel:
        from crisisbench.models.hosted.calls import HostedChatModel

        return HostedChatModel(dialect, access())

    def open_batches() -> BatchService:
        from crisisbench.models.hosted.calls import HostedBatchService

        return HostedBatchService(dialect, access())

    batches = open_batches if dialect.open_batch_api else None
    return HostedModel(deployment, connect, batches, check_access=access)


def _route(choice: ModelChoice, provider: Provider) -> Route:
    adapter = pkgutil.resolve_name(provider.adapter)
    if isinstance(adapter, Dialect):
        return Route(adapter, provider.service, find_address(choice, provider.service))
    route: Route = adapter(choice, provider.service)
    return route


def refuse_misplaced_options(choice: ModelChoice) -> None:
    if not choice.model.strip():
        raise InputError(f"Name a model after the colon, as in {choice.provider}:MODEL.")
    options = choice.options
    engine_only = [*options.engine.model_dump(exclude_defaults=True)]
    if options.preset:
        engine_only.append("preset")
    if engine_only:
        flags = ", ".join(map(flag_for, engine_only))
        raise InputError(
            f"{flags} can be used only with vllm: and hf: models, which run in this process. "
            f"Leave it out for {choice.provider}:{choice.model}, or set it on the server."
        )
    if options.upstream and PROVIDERS[choice.provider].kind != "hosted":
        raise InputError(f"{choice.provider}:{choice.model} takes no --upstream. Leave it out.")
    if options.chat_template_kwargs and not PROVIDERS[choice.provider].takes_template_args:
        raise InputError(
            f"{choice.provider}: models take no chat template arguments. Leave them out, or use "
            "compatible: for a server that does."
        )
