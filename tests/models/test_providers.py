import inspect
import pkgutil
import re
from dataclasses import replace
from pathlib import Path

import pytest

from crisisbench.api.listings import doctor_command
from crisisbench.core.chat import Decoding, Deployment
from crisisbench.models.choice import ModelOptions
from crisisbench.models.hosted import openai
from crisisbench.models.hosted.sampling import SamplingRules
from crisisbench.models.providers import PROVIDERS, Service
from crisisbench.models.registry import choose_model, prepare_model
from crisisbench.runner.prices import Pricing
from tests.models.hosted.calling import ask

DOCS = Path(__file__).parents[2] / "docs"


def table_rows(page):
    lines = (DOCS / page).read_text("utf-8").splitlines()
    return [line.split("|")[1:-1] for line in lines if line.startswith("| `")]


def test_the_docs_list_every_prefix():
    first_column = " ".join(row[0] for row in table_rows("models.md"))
    assert set(re.findall(r"`(\w+):`", first_column)) == set(PROVIDERS)


@pytest.mark.parametrize("provider", PROVIDERS.values(), ids=list(PROVIDERS))
def test_an_entry_names_real_code_and_documented_variables(provider):
    inspect.signature(pkgutil.resolve_name(provider.prepare)).bind("choice", "split", "settings")
    if provider.adapter:
        pkgutil.resolve_name(provider.adapter)
    if provider.kind == "hosted":
        [row] = [row for row in table_rows("reference.md") if f"`{provider.prefix}:`" in row[0]]
        for variable in filter(
            None, (provider.service.url_variable, *provider.service.key_variables)
        ):
            assert f"`{variable}`" in "".join(row)


def test_one_entry_and_a_dialect_make_a_hosted_provider(monkeypatch, fake):
    dialect = replace(openai.OPENAI, sampling=SamplingRules("acme"))
    monkeypatch.setattr(openai, "ACME", dialect, raising=False)
    acme = replace(
        PROVIDERS["openai"],
        prefix="acme",
        adapter=f"{openai.__name__}:ACME",
        bare_names="acme-",
        service=Service("Acme", "acme.invalid", "ACME_URL", ("ACME_KEY",)),
    )
    monkeypatch.setitem(PROVIDERS, "acme", acme)
    monkeypatch.setenv("ACME_URL", fake.base_url("compatible"))
    monkeypatch.setenv("ACME_KEY", "acme-test-key")

    model = prepare_model(choose_model("acme-1", Decoding(), ModelOptions()), None)
    assert (model.deployment.provider, ask(model).model) == ("acme", "acme-1")
    assert Pricing(Deployment(provider="acme", model="gpt-4o-mini"), None).is_known()
    checks = doctor_command().json["checks"]
    assert ("acme", "ACME_KEY is set") in [(check["name"], check["detail"]) for check in checks]
