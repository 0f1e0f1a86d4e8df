"""What there is to run: models, benchmarks, data on this machine and cached replies."""

from collections import Counter
from datetime import UTC, datetime

from crisisbench.benchmarks.loader import data_status, load_dataset
from crisisbench.benchmarks.spec import BenchmarkSpec, bundled_specs, load_spec
from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.events import SILENT, Events
from crisisbench.models.guard_declaration import bundled_guards
from crisisbench.models.guards import PREFIX, guard_named
from crisisbench.models.registry import listing_named, listings
from crisisbench.reporting.listings import ListedBenchmark, ListedModel, ListedSplit, SplitOnDisk
from crisisbench.runner.cache import clear_cache


def list_models() -> list[ListedModel]:
    today = datetime.now(UTC).date()
    models = [
        ListedModel(
            name=listing.name,
            provider=listing.provider,
            model=listing.model_id,
            papers=listing.papers,
            status=listing.status(today),
            successor=listing.successor,
            presets=tuple(listing.presets),
        )
        for listing in listings()
    ]
    guards = [
        ListedModel(
            name=f"{PREFIX}:{guard.name}",
            provider=PREFIX,
            model=guard.model,
            papers=(),
            status=None,
            successor=None,
            presets=(),
            views=tuple(guard.views),
        )
        for guard in bundled_guards()
    ]
    return models + guards


def list_benchmarks() -> list[ListedBenchmark]:
    return [
        ListedBenchmark(
            **spec.model_dump(include={"name", "title", "summary", "citation", "licence"}),
            labels=spec.taxonomy.labels,
            splits=tuple(
                ListedSplit(
                    name=name,
                    rows=split.rows,
                    golds={gold: made.by for gold, made in split.golds.items()},
                )
                for name, split in spec.splits.items()
            ),
        )
        for spec in bundled_specs()
    ]


def survey_data(
    *,
    benchmark: str | None = None,
    split: str | None = None,
    gold: str | None = None,
    download: bool = False,
    events: Events = SILENT,
) -> list[SplitOnDisk]:
    if (split or gold) and not benchmark:
        raise InputError("--split and --gold need --benchmark.")
    specs = [load_spec(benchmark)] if benchmark else bundled_specs()
    return [
        _survey(spec, name, gold, download, events)
        for spec in specs
        for name in ([spec.split_name(split)] if split else spec.splits)
    ]


def _survey(
    spec: BenchmarkSpec, split: str, gold: str | None, download: bool, events: Events
) -> SplitOnDisk:
    status = data_status(spec, split)
    absent = SplitOnDisk(benchmark=spec.name, split=split, missing=status.missing)
    if not (status.available or download):
        advice = "add --download" if spec.sources else "give your copy with --data"
        return absent.model_copy(update={"problem": f"not here; {advice}"})
    try:
        dataset = load_dataset(spec, split, gold=gold, on_download=events.download)
    except CrisisbenchError as error:
        events.warn(str(error))
        return absent.model_copy(update={"problem": "could not be loaded"})
    golds = [example.gold for example in dataset.examples if example.gold is not None]
    folder = data_status(spec, split).folder
    return SplitOnDisk(
        benchmark=spec.name,
        split=split,
        folder=folder and str(folder),
        rows=len(dataset.examples),
        scored=len(golds),
        gold_by=dataset.origin.gold_by,
        verified=dataset.origin.verified,
        labels=dict(Counter(label for labels in golds for label in labels).most_common()),
    )


def forget_replies(*, model: str | None = None, events: Events = SILENT) -> int:
    """Clear the cache of one model, named as for `eval`, or of all."""
    listing = listing_named(model) if model else None
    name = f"{listing.provider}:{listing.model_id}" if listing else model
    if model and (guard := guard_named(model)):
        name = guard.model
    return clear_cache(model=name, warn=events.warn)
