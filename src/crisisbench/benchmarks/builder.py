"""Builds a split's data set from the files that it is made of."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from crisisbench.benchmarks import reader
from crisisbench.benchmarks.chat_layouts import chat_files
from crisisbench.benchmarks.hub_export import table_file
from crisisbench.benchmarks.spec import BenchmarkSpec, GoldSpec
from crisisbench.core.errors import (
    InputError,
    name_some,
)
from crisisbench.core.examples import DataOrigin, Dataset, Example
from crisisbench.core.sequences import Spool
from crisisbench.files.chats import Turns
from crisisbench.files.rows import Row, read_text

_CUSTOM = GoldSpec(by="those in the data given with --data, of unverified origin")


@dataclass(frozen=True)
class SplitLayout:
    """The files that one gold of one split is read from."""

    texts: str
    # The label files of the gold that was asked for, and of any gold that a tag is made from.
    labels: dict[str, tuple[str, ...]]
    exported: bool = False
    chats: tuple[str, ...] = ()

    @property
    def files(self) -> list[str]:
        labels = (file for files in self.labels.values() for file in files)
        return list(dict.fromkeys((self.texts, *labels, *self.chats)))


def layout_of(spec: BenchmarkSpec, name: str, gold: str, source: str) -> SplitLayout:
    split = spec.splits[name]
    golds = {key: split.golds[key] for key in (gold, *split.agreement_tags.values())}
    if split.file and not (source == "hub" and split.hub_config):
        files = {key: golds[key].files or (split.file,) for key in golds}
        return SplitLayout(split.file, files, chats=chat_files(spec, split.chats))
    hub_split = split.hub_split or name
    labels: dict[str, tuple[str, ...]] = {
        key: (table_file(golds[key].hub_config or split.hub_config, hub_split),) for key in golds
    }
    return SplitLayout(table_file(split.hub_config, hub_split), labels, exported=True)


def build_dataset(
    spec: BenchmarkSpec,
    name: str,
    gold: str,
    layout: SplitLayout,
    paths: dict[str, Path],
    *,
    custom: bool,
    guessed: Collection[str] = (),
) -> Dataset:
    split = spec.splits[name]
    ids_needed = bool(spec.columns.id) and not (custom or split.id_format)
    chats = [paths[file] for file in layout.chats]
    rows, layout_notes = reader.read_examples(
        spec, paths[layout.texts], ids_needed=ids_needed, custom=custom, chats=chats
    )
    renumber = layout.exported and split.id_format is not None
    if renumber:
        rows = sorted(rows, key=lambda row: (len(id_ := read_text(row, "id")), id_))
    ids = own_ids = reader.example_ids(rows, split.id_format)
    texts, notes = reader.read_texts(spec, rows)
    notes += layout_notes
    if renumber and ids != (numbered := reader.numbered_ids(len(rows), split.id_format)):
        ids = numbered
        notes.append(f"The hub's ids are not {ids[0]} and so on, and were replaced by those.")

    resolved, choices = {}, reader.example_notes(spec, rows, guessed=guessed)
    for gold_name, files in layout.labels.items():
        where = [paths[file] for file in files]
        read = reader.read_votes(
            spec,
            split.golds[gold_name],
            where,
            rows,
            own_ids,
            own_file=not layout.texts,
            guessed=guessed,
        )
        resolved[gold_name] = reader.resolve_votes(read.rows, spec.taxonomy)
        choices += read.notes if gold_name == gold else []
    votes, taxonomy = resolved[gold]
    tagged = {
        tag: resolved[gold_name][0]
        for tag, gold_name in split.agreement_tags.items()
        if gold_name in resolved
    }
    clusters = reader.read_clusters(rows)
    examples: Sequence[Example] = Spool(
        Example(
            id=ids[index],
            turns=turns.texts,
            speakers=turns.speakers,
            cluster=clusters[index],
            gold=reader.plurality(votes[index]),
            tags=reader.tags_of(spec, row)
            | {
                tag: reader.agreement(tag_votes[index])
                for tag, tag_votes in tagged.items()
                if layout.texts
            },
        )
        for index, (row, turns) in enumerate(zip(rows, texts, strict=True))
    )

    if spec.columns.onset:
        examples, onset_notes = _with_onsets(examples, rows, texts, taxonomy.none_label)
        notes += onset_notes
    unscored = sum(example.gold is None for example in examples)
    if unscored == len(examples):
        raise InputError(
            f"No row of {paths[layout.labels[gold][0]]} has a gold label. Fill in its label column."
        )
    if unscored:
        share = f"{unscored:,} of {len(examples):,}"
        notes.append(f"Rows with a tied or missing gold label are not scored: {share}.")
    untagged = [
        tag for tag in spec.columns.tags if not any(tag in example.tags for example in examples)
    ]
    if untagged and not custom:
        notes.append(f"No row has the tag {name_some(untagged)}. Check its column's name.")
    if taxonomy.types_only:
        notes.append("The gold has no time tags, so only crisis types are scored.")
    described = _CUSTOM if custom else split.golds[gold]
    origin = DataOrigin(
        benchmark=spec.name,
        title=spec.title,
        split=name,
        gold=gold if layout.texts else "custom",
        gold_by=described.by,
        gold_models=described.models,
        taxonomy=taxonomy,
        rows=len(examples),
        custom=custom,
        diagnostic=spec.diagnostic or (split.diagnostic and not custom),
        context=spec.context,
        notes=tuple(notes),
    )
    dataset = Dataset(
        origin=origin,
        examples=examples,
        warnings=reader.id_warnings(rows) if custom or not spec.sources else (),
        ratings={id_: tuple(cast) for id_, cast in zip(ids, votes, strict=True) if len(cast) > 1},
    )
    # A digest that the spec pins shows that the files were read as their authors meant.
    pinned = split.golds[gold].digest
    if not choices or (pinned and dataset.digest.startswith(pinned)):
        return dataset
    return dataset.with_origin(origin.model_copy(update={"notes": (*notes, *choices)}))


def _with_onsets(
    examples: Sequence[Example], rows: Sequence[Row], texts: Sequence[Turns], none_label: str | None
) -> tuple[Sequence[Example], list[str]]:
    kept, unmarked, needless = Spool[Example](), 0, 0
    for example, row, turns in zip(examples, rows, texts, strict=True):
        crisis = any(label != none_label for label in example.gold or ())
        onset = reader.read_onset(row, turns, crisis=crisis)
        unmarked += crisis and onset is None
        needless += not crisis and onset is not None
        kept.append(example.model_copy(update={"onset": onset if crisis else None}))
    counts = {
        "Crises with no onset": unmarked,
        "Onsets left out because the row's gold is no crisis": needless,
    }
    return kept, [f"{what}: {count:,}." for what, count in counts.items() if count]
