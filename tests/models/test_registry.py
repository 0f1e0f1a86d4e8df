from datetime import date

import pytest

from crisisbench.core.chat import Decoding
from crisisbench.core.errors import InputError
from crisisbench.models.choice import EngineSettings, ModelOptions
from crisisbench.models.providers import same_model
from crisisbench.models.registry import choose_model, listing_named, listings


def choose(name, **options):
    return choose_model(name, Decoding(), ModelOptions(**options))


@pytest.mark.parametrize(
    ("name", "provider", "model"),
    [
        ("gpt-5", "openai", "gpt-5"),
        ("gpt-9-unreleased", "openai", "gpt-9-unreleased"),
        ("ft:gpt-4o-mini:org::id", "openai", "ft:gpt-4o-mini:org::id"),
        ("Claude-4-Sonnet", "anthropic", "claude-sonnet-4-20250514"),
        ("gemini-9", "google", "gemini-9"),
        ("gpt-oss-120b", "vllm", "openai/gpt-oss-120b"),
        ("hf:openai/gpt-oss-20b", "hf", "openai/gpt-oss-20b"),
        ("compatible:qwen3:14b", "compatible", "qwen3:14b"),
        ("baseline:keywords", "baseline", "keywords"),
    ],
)
def test_a_name_picks_its_provider(name, provider, model):
    choice = choose(name)
    assert (choice.provider, choice.model) == (provider, model)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("opnai:x", "Did you mean openai"),
        ("lama-3.3-70b", "llama-3.3-70b"),
        ("hf:", "Name a model"),
    ],
)
def test_an_unclear_name_gets_advice(name, advice):
    with pytest.raises(InputError, match=advice):
        choose(name)


def test_a_flag_wins_over_a_preset():
    assert choose("llama-3.3-70b", preset="A6000").options.engine.tensor_parallel_size == 4
    own = EngineSettings(tensor_parallel_size=8)
    assert choose("llama-3.3-70b", preset="h200", engine=own).options.engine == own
    with pytest.raises(InputError, match="a6000, h200"):
        choose("llama-3.3-70b", preset="tpu")


def test_a_listed_key_goes_only_to_its_listed_address():
    assert choose("deepseek-chat").options.api_key_env == "DEEPSEEK_API_KEY"
    assert choose("deepseek-chat", base_url="http://127.0.0.1:1").options.api_key_env is None
    assert choose("compatible:deepseek-chat").options.api_key_env is None


def test_the_catalogue_is_consistent():
    for listing in listings():
        assert listing_named(listing.name) is listing
        assert listing.provider != "vllm" or set(listing.presets) == {"a6000", "h200"}
        if listing.successor:
            assert listing_named(listing.successor).status(date.max) is None


def test_a_shutdown_is_worded_by_the_date():
    gpt5 = listing_named("gpt-5")
    assert gpt5.status(date(2026, 12, 10)) == "shuts down on 2026-12-11"
    assert "was due" in gpt5.status(date(2026, 12, 11))


@pytest.mark.parametrize(
    ("asked", "answered", "same"),
    [
        ("demo-1", "demo-1-2026-01-05", True),
        ("claude-haiku-4-5", "claude-haiku-4-5-20251001", True),
        ("gemini-2.5-pro", "models/gemini-2.5-pro-002", True),
        ("llama3", "llama3:latest", True),
        ("demo-1", "demo-3", False),
        ("gpt-5", "gpt-5-mini-2025-08-07", False),
        ("gpt-5", "gpt-5.1", False),
        ("claude-sonnet-5", "claude-sonnet-5-6", False),
        ("gpt-4o-2024-05-13", "gpt-4o-2024-11-20", False),
    ],
)
def test_a_snapshot_is_the_same_model_and_nothing_else_is(asked, answered, same):
    assert same_model(asked, answered) is same
