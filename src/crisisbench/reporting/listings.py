"""The models, benchmarks, data and cached replies on this machine, as text and JSON."""

from collections.abc import Sequence

from crisisbench.core.records import Record
from crisisbench.core.tables import Block, Cell, Table
from crisisbench.runner.cache import CachedModel
from crisisbench.tasks.words import cost_on


class ListedModel(Record):
    name: str
    provider: str
    model: str
    papers: tuple[str, ...]
    status: str | None
    successor: str | None
    presets: tuple[str, ...]
    # Only a guard has them. The first is its default.
    views: tuple[str, ...] = ()


class ListedSplit(Record):
    name: str
    rows: int | None
    # Who made each gold. The first is the default.
    golds: dict[str, str]


class ListedBenchmark(Record):
    name: str
    title: str
    summary: str
    citation: str
    licence: str
    labels: tuple[str, ...]
    splits: tuple[ListedSplit, ...]


class SplitOnDisk(Record):
    """`problem` says why the counts are missing, if they are."""

    benchmark: str
    split: str
    folder: str | None = None
    missing: tuple[str, ...] = ()
    problem: str | None = None
    rows: int | None = None
    scored: int | None = None
    gold_by: str | None = None
    verified: bool | None = None
    labels: dict[str, int] = {}


def listing_object(key: str, records: Sequence[Record]) -> dict[str, object]:
    return {key: [record.model_dump(mode="json") for record in records]}


def models_blocks(models: Sequence[ListedModel]) -> list[Block]:
    rows = [
        [
            model.name,
            model.provider if model.model == model.name else f"{model.provider}:{model.model}",
            ", ".join(model.papers),
            model.status,
            model.successor,
            ", ".join(model.presets),
        ]
        for model in models
        if not model.views
    ]
    guards: list[list[Cell]] = [
        [model.name, model.model, ", ".join(model.views)] for model in models if model.views
    ]
    note = "Any other model works as provider:model, such as openai:NAME, vllm:HUB_ID or hf:FOLDER."
    return [
        Table("", ["Name", "Runs as", "Paper", "Status", "Successor", "Presets"], rows, [note]),
        Table("Guards", ["Name", "Model", "Views"], guards, ["Any other is guard:FILE.yaml."]),
    ]


def benchmarks_blocks(benchmarks: Sequence[ListedBenchmark]) -> list[Block]:
    blocks: list[Block] = []
    for benchmark in benchmarks:
        rows: list[list[Cell]] = [
            [split.name, split.rows, gold, by]
            for split in benchmark.splits
            for gold, by in split.golds.items()
        ]
        notes = [
            text for text in (benchmark.summary, benchmark.citation, benchmark.licence) if text
        ]
        title = f"{benchmark.name}: {benchmark.title}, {len(benchmark.labels)} labels"
        blocks += [Table(title, ["Split", "Rows", "Gold", "Labelled by"], rows, notes), ""]
    return blocks


def data_blocks(splits: Sequence[SplitOnDisk], *, with_labels: bool) -> list[Block]:
    rows: list[list[Cell]] = [
        [split.benchmark, split.split, split.rows, split.scored, split.problem or split.folder]
        for split in splits
    ]
    blocks: list[Block] = [Table("", ["Benchmark", "Split", "Rows", "With gold", "Where"], rows)]
    for split in splits:
        if with_labels and split.labels:
            title = f"{split.split}, labelled by {split.gold_by}"
            blocks += ["", Table(title, ["Label", "Examples"], list(split.labels.items()))]
    return blocks


def cache_object(cached: Sequence[CachedModel]) -> dict[str, object]:
    return {"cache": [entry._asdict() for entry in cached]}


def cache_blocks(cached: Sequence[CachedModel]) -> list[Block]:
    rows: list[list[Cell]] = [
        [entry.provider, entry.model, entry.replies, cost_on(entry.provider, entry.cost)]
        for entry in cached
    ]
    return [Table("", ["Provider", "Model", "Replies", "Cost"], rows)]
