"""Applies the command line's addresses and keys to a suite's models."""

from collections.abc import Sequence

from crisisbench.api.audit import AuditConfig
from crisisbench.api.evaluate import EvalConfig
from crisisbench.api.grade import GradeConfig
from crisisbench.api.respond import RespondConfig
from crisisbench.api.suite.file import Suite
from crisisbench.api.suite.grid import Config
from crisisbench.core.errors import InputError
from crisisbench.core.events import events
from crisisbench.models.choice import ModelOptions
from crisisbench.models.providers import kind_of
from crisisbench.models.registry import has_presets, provider_of, resolve_name
from crisisbench.models.routing import route_options


class Connections:
    """Gives the command's address and key to each model that has neither in the suite file."""

    def __init__(self, suite: Suite, options: ModelOptions, open_url: str | None) -> None:
        self._open_url = open_url
        configs: list[EvalConfig | RespondConfig] = [*suite.evaluations, *suite.replies]
        served = any(map(self.is_served, configs))
        if open_url and not served:
            events().warn("--open-url has no effect: this suite has no vllm: or hf: model.")
        # A key belongs to one address: that of --base-url if it is given, and else this one.
        self._open_key = None
        if served and not options.base_url:
            self._open_key = options.api_key_env
            options = options.model_copy(update={"api_key_env": None})
        elif served and options.api_key_env:
            events().warn(
                "The key in --api-key-env is sent only to --base-url. If the server at --open-url "
                "needs a key, give its models `options: {api_key_env: NAME}`."
            )
        free = [c.model for c in configs if _is_free(c.options) and not self.is_served(c)]
        free += [judge for g in suite.grades if _is_free(g.options) for judge in g.judges]
        free += [name for one in suite.audits if _is_free(one.options) for name in one.model_names]
        if options.preset and not any(map(has_presets, free)):
            events().warn("--preset has no effect: no model of this suite has presets.")
            options = options.model_copy(update={"preset": None})
        if not free and (options.base_url or options.api_key_env):
            raise InputError(
                "Each model of this suite has its own address or key. "
                "Leave out --base-url and --api-key-env."
            )
        self._routed = route_options(free, options, events().warn)

    def of_model(self, config: Config) -> Config:
        if not self.is_served(config):
            options = self._added(config.options, [config.model])
            return config.model_copy(update={"options": options})
        engine = config.options.engine
        given = engine.model_dump(exclude_defaults=True).keys()
        if changes := given - {"tensor_parallel_size", "batch_size"}:
            raise InputError(
                f"{config.model} sets {min(changes)}, which --open-url cannot pass to a server. "
                "List it as compatible:MODEL, with its base_url."
            )
        _, model, listing = resolve_name(config.model)
        template = listing.chat_template_kwargs if listing else {}
        served = ModelOptions(
            base_url=self._open_url,
            api_key_env=config.options.api_key_env or self._open_key,
            timeout=config.options.timeout,
            chat_template_kwargs=template | config.options.chat_template_kwargs,
        )
        name = config.name or config.model
        return config.model_copy(
            update={"model": f"compatible:{model}", "name": name, "options": served}
        )

    def of_audit(self, config: AuditConfig) -> AuditConfig:
        options = self._added(config.options, config.model_names)
        return config.model_copy(update={"options": options})

    def of_judges(self, config: GradeConfig) -> GradeConfig:
        return config.model_copy(update={"options": self._added(config.options, config.judges)})

    def is_served(self, config: EvalConfig | RespondConfig) -> bool:
        return bool(self._open_url) and kind_of(provider_of(config.model)) == "open"

    def _added(self, own: ModelOptions, models: Sequence[str]) -> ModelOptions:
        for model in models if _is_free(own) else ():
            own = own.model_copy(update=self._routed[model].model_dump(exclude_defaults=True))
        return own


def _is_free(options: ModelOptions) -> bool:
    return not (options.base_url or options.api_key_env)
