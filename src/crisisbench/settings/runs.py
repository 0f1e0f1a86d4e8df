"""The options of every command that takes a RUN."""

from collections.abc import Mapping, Sequence
from typing import Annotated, TypedDict

from crisisbench.settings import parsers
from crisisbench.settings.groups import EvalSettings, GradeSettings
from crisisbench.settings.option import Option, PathLike

_WHICH = "Which runs"
_RUN = "A run's id, the start of it, its name or its folder."

RunArgument = Annotated[str, Option(_RUN, argument="RUN")]
RunArguments = Annotated[Sequence[str], Option(_RUN, argument="RUN...")]
RunsOrRecorded = Annotated[
    Sequence[str],
    Option(f"{_RUN} Or one of bhh's own, such as recorded:gpt-4o-mini.", argument="RUN..."),
]

_Split = Annotated[str | None, Option("A name means its run on this split.", _WHICH)]
_Gold = Annotated[str | None, Option("A name means its run on these gold labels.", _WHICH)]
Results = Annotated[
    PathLike | None,
    Option("The folder of published runs.", _WHICH, metavar="DIR", default="results"),
]
_Columns = Annotated[
    Mapping[str, str],
    Option(
        "Where --data has id, text, turns, labels, speaker and so on. Repeatable.",
        _WHICH,
        flags="--column",
        metavar="FIELD=NAME",
        parse=parsers.name_pairs,
    ),
]


class NameSettings(TypedDict, total=False):
    """These settle a name that several runs share."""

    benchmark: Annotated[
        PathLike | Sequence[PathLike],
        Option("A name means its run on this benchmark, or on this YAML spec.", _WHICH),
    ]
    split: _Split
    gold: _Gold


class OwnDataSettings(TypedDict, total=False):
    data: Annotated[
        PathLike | Sequence[PathLike],
        Option("The private file that a published run was made on.", _WHICH, metavar="PATH"),
    ]
    columns: _Columns


class RunSettings(NameSettings, OwnDataSettings, total=False):
    results: Results


class GradeRunSettings(GradeSettings, NameSettings, total=False):
    pass


class RerunSettings(EvalSettings, total=False):
    """Each gives what a run does not hold, or replaces what it does."""

    results: Results
    model: Annotated[str, Option("The model, where its name is private.", flags="--model -m")]
    judges: Annotated[
        Sequence[str], Option("A judge, where its name is private. Repeatable.", flags="--judge -j")
    ]
    system_prompt: Annotated[PathLike, Option("For replies: the system prompt.", metavar="PATH")]
    rubric: Annotated[PathLike, Option("For grades: the rubric.", metavar="PATH")]


class CheckSettings(OwnDataSettings, total=False):
    benchmark: Annotated[
        PathLike | Sequence[PathLike],
        Option("The private spec that a published run was made on.", _WHICH),
    ]


class ReportSettings(TypedDict, total=False):
    split: _Split
    gold: _Gold
    columns: _Columns
