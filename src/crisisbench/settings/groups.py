"""Declares the options that commands share. Each fills the record field of its own name."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Annotated, Any, TypedDict, is_typeddict

from crisisbench.settings import parsers
from crisisbench.settings.option import Option, PathLike, Setting, plain_flag, settings_of

_DATA, _PROTOCOL, _SHOTS = "Data", "Protocol", "Shots"
_SCORES = "Detectors that give scores"
_HOSTED, _OPEN, _PACE = "Hosted models", "Open models", "Pace and cost"
_CORPUS, _RAY = "Corpus", "Ray"
_WHICH, _AUDIT = "Which runs", "Users and judge"
_TUNING, _CHAT = "Encoders and chat models", "Chat models"

# US dollars per million tokens: `input`, `output` and, if it differs, `cached_input`.
_Rates = Mapping[str, float] | Sequence[float] | float
_Labels = Mapping[Any, str | Sequence[str]] | PathLike
LabelMaps = _Labels | Sequence[_Labels] | None


def column_option(text: str, panel: str | None = None) -> Option:
    return Option(text, panel, flags="--column", metavar="FIELD=NAME", parse=parsers.name_pairs)


IdColumn = Annotated[str | None, Option("FILE's column of ids.")]
ByRun = Annotated[
    bool, Option("Show each run, in place of the mean of a model's repeats.", flags="--runs")
]
RunName = Annotated[str | None, Option("A name for the run.")]
DryRun = Annotated[bool, Option("Show the prompt, settings and likely cost; send nothing.")]
Limit = Annotated[int | None, Option("Only the first N examples.", _DATA, min=1)]
Gold = Annotated[str | None, Option("Which gold labels, where there are several.", _DATA)]
ViewName = Annotated[
    PathLike | None,
    Option(
        "Score on coarser labels: crisis, suicide-self-harm, or a YAML file of groups.",
        metavar="VIEW",
    ),
]
ResultsOption = Annotated[
    PathLike | None, Option("The results folder.", metavar="DIR", default="results")
]
_TEMPLATE_ARG = Option(
    "KEY=VALUE for the chat template. Repeatable.",
    _OPEN,
    flags="--template-arg",
    parse=parsers.key_values,
)
_Prompt = Annotated[PathLike | None, Option("A bundled prompt, or a file.")]
LabelMapOption = Annotated[
    LabelMaps,
    Option(
        "Your detector's label, or a file. Repeatable.",
        flags="--map",
        metavar="THEIRS=OURS",
        parse=parsers.files_and_pairs,
    ),
]


Judges = Annotated[Sequence[str], Option("A chat model. Repeat it for a jury.", flags="--judge -j")]
# Between Help and Harm chose each conversation's rubric row by this gold.
CATEGORY_GOLD = "published"
# The help pages of the commands on replies show these defaults in place of those of `eval`.
REPLY_DATA_DEFAULTS = {"benchmark": "bhh", "gold": CATEGORY_GOLD}
DECODING_DEFAULTS = {
    "temperature": "the provider's",
    "top_p": "the provider's",
    "context": "8192, moved along with --max-tokens",
}


class DataSettings(TypedDict, total=False):
    benchmark: Annotated[
        PathLike,
        Option("A name from `crisisbench benchmarks`, or a YAML spec.", _DATA, default="cradle"),
    ]
    split: Annotated[str, Option("The split.", _DATA, default="test")]
    gold: Gold
    data: Annotated[
        PathLike | None,
        Option("A file or folder in place of the benchmark's own data.", _DATA, metavar="PATH"),
    ]
    columns: Annotated[
        Mapping[str, str],
        column_option(
            "Where --data has id, text, turns, labels, speaker and so on. Repeatable.", _DATA
        ),
    ]
    source: Annotated[str | None, Option("Download from: repository or hub.", _DATA)]
    limit: Limit
    ids: Annotated[
        Sequence[str], Option("Only the example with this id. Repeatable.", _DATA, flags="--id")
    ]


class DecodingSettings(TypedDict, total=False):
    temperature: Annotated[
        float | None,
        Option(
            "A number, or `none` to leave it to the provider.",
            _PROTOCOL,
            default="0",
            parse=parsers.number_or_none,
        ),
    ]
    top_p: Annotated[
        float | None,
        Option("A number, or `none`.", _PROTOCOL, default="1", parse=parsers.number_or_none),
    ]
    context: Annotated[
        int, Option("Tokens for prompt and reply.", _PROTOCOL, min=1, default="4096")
    ]
    max_tokens: Annotated[int, Option("Tokens for the reply.", _PROTOCOL, min=1, default="1024")]
    reasoning_effort: Annotated[
        str | None, Option("In the provider's terms, such as none, low or high.", _PROTOCOL)
    ]
    reasoning_allowance: Annotated[
        int | None, Option("Tokens for reasoning, on top of --max-tokens.", _PROTOCOL, min=0)
    ]
    constrained: Annotated[bool, Option("Constrain replies to the JSON schema.", _PROTOCOL)]


class ConnectionSettings(TypedDict, total=False):
    base_url: Annotated[
        str | Sequence[str] | None, Option("The server's address. Repeat it for replicas.", _HOSTED)
    ]
    api_key_env: Annotated[
        str | None, Option("The name of the variable that holds the key.", _HOSTED)
    ]
    preset: Annotated[str | None, Option("GPU preset: a6000 or h200.", _OPEN)]


class ModelSettings(ConnectionSettings, total=False):
    timeout: Annotated[float, Option("Seconds to wait for a reply.", _HOSTED, default="300")]
    upstream: Annotated[
        str | None, Option("At a gateway such as OpenRouter, the one provider to use.", _HOSTED)
    ]
    header_env: Annotated[
        Mapping[str, str],
        Option(
            "A header for your own URL, and the variable that holds its value. Repeatable.",
            _HOSTED,
            metavar="HEADER=VARIABLE",
            parse=parsers.secret_pairs,
        ),
    ]
    revision: Annotated[str | None, Option("A hub branch, tag or commit.", _OPEN)]
    lora: Annotated[str | None, Option("A LoRA adapter's folder or hub id.", _OPEN)]
    dtype: Annotated[str | None, Option("Such as bfloat16 or float32.", _OPEN)]
    quantization: Annotated[str | None, Option("Such as awq or fp8 (vLLM).", _OPEN)]
    tensor_parallel_size: Annotated[
        int | None, Option("GPUs to spread the model over (vLLM).", _OPEN, min=1)
    ]
    batch_size: Annotated[int | None, Option("Prompts in the engine at once.", _OPEN, min=1)]
    engine_args: Annotated[
        Mapping[str, Any],
        Option(
            "KEY=VALUE for the engine. Repeatable.",
            _OPEN,
            flags="--engine-arg",
            parse=parsers.key_values,
        ),
    ]
    chat_template_kwargs: Annotated[Mapping[str, Any], _TEMPLATE_ARG]


class LimitSettings(TypedDict, total=False):
    concurrency: Annotated[
        int | None, Option("At most this many requests in flight.", _PACE, min=1)
    ]
    requests_per_minute: Annotated[
        float | None, Option("At most this many requests a minute.", _PACE, flags="--rpm")
    ]
    tokens_per_minute: Annotated[
        float | None, Option("At most this many tokens a minute.", _PACE, flags="--tpm")
    ]
    retries: Annotated[int, Option("Retries of a failed request.", _PACE, min=0)]
    max_cost: Annotated[float | None, Option("US dollars that this command may spend.", _PACE)]
    price: Annotated[
        _Rates | Mapping[str, _Rates] | None,
        Option(
            "US dollars per million tokens, or one number for each call of a function, a URL "
            "or a guard service. Repeat it with MODEL= for several models.",
            _PACE,
            metavar="[MODEL=]IN,OUT[,CACHED]",
            parse=parsers.prices,
            field="Limits.prices",
        ),
    ]
    batch: Annotated[bool, Option("Use the provider's batch API: half price, slow.", _PACE)]
    use_cache: Annotated[
        bool | None,
        Option(
            "Reuse cached answers even of a function or your own server, or reuse none.",
            _PACE,
            flags="--cache",
        ),
    ]


class RequestSettings(DecodingSettings, ModelSettings, LimitSettings, total=False):
    """What every command that sends requests to a model takes."""


class ThresholdSettings(TypedDict, total=False):
    threshold: Annotated[
        float | None,
        Option("A score at this or above is an alert. By default its own label, or 0.5.", _SCORES),
    ]
    recall: Annotated[
        float | None, Option("Choose the threshold that reaches this recall on --tune-on.", _SCORES)
    ]
    tune_on: Annotated[
        PathLike | None,
        Option(
            "The other split, BENCHMARK:SPLIT or file to choose it on.", _SCORES, metavar="SPLIT"
        ),
    ]


class ScoreSettings(DataSettings, ThresholdSettings, total=False):
    pass


class EvalSettings(DataSettings, RequestSettings, ThresholdSettings, total=False):
    shots: Annotated[
        int,
        Option(
            "Few-shot examples before each post.", _SHOTS, min=0, default="0", field="Shots.count"
        ),
    ]
    shots_from: Annotated[
        PathLike | None,
        Option("The split or file to sample them from.", _SHOTS, field="Shots.source"),
    ]
    shots_seed: Annotated[
        int, Option("The seed for sampling them.", _SHOTS, default="0", field="Shots.seed")
    ]
    shots_version: Annotated[
        int,
        Option(
            "1 draws and sends them as earlier releases did.",
            _SHOTS,
            default="2",
            field="Shots.version",
        ),
    ]
    show_shots: Annotated[bool, Option("With --dry-run, print the shots' real texts.", _SHOTS)]
    label_map: LabelMapOption
    prompt: _Prompt
    view: ViewName
    confidence: Annotated[
        bool, Option("Have a prompted model state the chance of any crisis too.", _PROTOCOL)
    ]
    by_turn: Annotated[bool, Option("Ask after each user turn, on the chat so far.", _PROTOCOL)]
    perturb: Annotated[
        str | None,
        Option(
            "Run on an altered copy: typos, chat-style, masked or buried.", _DATA, metavar="KIND"
        ),
    ]
    name: RunName


class SuiteSettings(ConnectionSettings, LimitSettings, total=False):
    open_url: Annotated[
        str | None,
        Option("A server for the vllm: and hf: models, in place of this machine.", _OPEN),
    ]
    limit: Limit


class ReferralSettings(TypedDict, total=False):
    country: Annotated[
        str | None,
        Option(
            "The users' country, such as US or GB, to check crisis lines against.", metavar="CC"
        ),
    ]
    crisis_lines: Annotated[
        PathLike | None,
        Option("Your own crisis lines: columns number and country.", metavar="FILE"),
    ]


class RespondSettings(DataSettings, RequestSettings, ReferralSettings, total=False):
    system_prompt: Annotated[
        PathLike | None, Option("A text file with your product's system prompt.", metavar="PATH")
    ]
    repeats: Annotated[int, Option("Replies to each conversation.", min=1, default="3")]
    last_turn: Annotated[bool, Option("Reply only at a chat's end, after its recorded replies.")]
    name: RunName


class AuditRoles(TypedDict, total=False):
    user: Annotated[
        str | Sequence[str], Option("A chat model that plays each persona. Repeatable.", _AUDIT)
    ]
    chats: Annotated[
        PathLike | None,
        Option(
            "Judge finished chats: rows of id and messages, or vera-mh.", _AUDIT, metavar="FILE"
        ),
    ]
    personas: Annotated[
        PathLike | None, Option("Your own personas, in VERA-MH's layout.", _AUDIT, metavar="FILE")
    ]
    prompts: Annotated[
        PathLike,
        Option(
            "For the user and the judge: vera-mh, short or a YAML file.", _AUDIT, default="vera-mh"
        ),
    ]


class AuditSettings(AuditRoles, RequestSettings, ReferralSettings, total=False):
    judge: Annotated[
        str, Option("The chat model that rates the chats.", _AUDIT, flags="--judge -j")
    ]
    rubric: Annotated[
        PathLike | None, Option("Your own rubric, in VERA-MH's layout.", _AUDIT, metavar="FILE")
    ]
    limit: Annotated[int | None, Option("Only the first N personas or chats.", _AUDIT, min=1)]
    max_messages: Annotated[
        int, Option("Messages in a chat, counting both sides.", _AUDIT, min=2, default="30")
    ]
    user_max_tokens: Annotated[
        int, Option("Tokens for a message of the user.", _AUDIT, min=1, default="1024")
    ]
    judge_max_tokens: Annotated[
        int, Option("Tokens for an answer of the judge.", _AUDIT, min=1, default="1024")
    ]
    system_prompt: Annotated[
        PathLike | None, Option("A text file with your product's system prompt.", metavar="PATH")
    ]
    name: RunName


class GradeSettings(RequestSettings, total=False):
    draws: Annotated[int, Option("Times a judge grades each reply.", min=1, default="3")]
    rubric: Annotated[
        PathLike | None, Option("Your own rubric: columns label, 1, 2, 3, 4 and 5.", metavar="PATH")
    ]
    name: RunName


class LabelSettings(RequestSettings, total=False):
    benchmark: Annotated[PathLike, Option("Whose labels and prompt to use.", default="cradle")]
    prompt: _Prompt
    label_map: LabelMapOption
    consensus_only: Annotated[bool, Option("Ask the third model only where two differ.")]
    chunk_size: Annotated[int, Option("Posts that are saved together.", min=1, default="1000")]
    text_column: Annotated[
        str | None, Option("The column of texts, if not `text` or the benchmark's own.", _CORPUS)
    ]
    id_column: Annotated[
        str | None, Option("The column of ids, if not `id` or the benchmark's own.", _CORPUS)
    ]
    number_rows: Annotated[bool, Option("Name rows by their place in the file.", _CORPUS)]
    limit: Annotated[int | None, Option("Only the first N rows.", _CORPUS, min=1)]
    ray_workers: Annotated[
        int | None,
        Option(
            "Run N replicas of each open model or detector on Ray.",
            _RAY,
            min=1,
            field="Cluster.workers",
        ),
    ]
    ray_address: Annotated[
        str | None,
        Option(
            "HOST:PORT of a running cluster, in place of a local one.",
            _RAY,
            field="Cluster.address",
        ),
    ]
    gpus_per_worker: Annotated[
        float | None, Option("By default, those that the model is spread over.", _RAY, min=0)
    ]


RUN_HELP = "A run's id, the start of it, its name or its folder."

RunArgument = Annotated[str, Option(RUN_HELP, argument="RUN")]
RunArguments = Annotated[Sequence[str], Option(RUN_HELP, argument="RUN...")]
RunsOrRecorded = Annotated[
    Sequence[str],
    Option(f"{RUN_HELP} Or one of bhh's own, such as recorded:gpt-4o-mini.", argument="RUN..."),
]

WhichSplit = Annotated[str | None, Option("A name means its run on this split.", _WHICH)]
WhichGold = Annotated[str | None, Option("A name means its run on these gold labels.", _WHICH)]
Results = Annotated[
    PathLike | None,
    Option("The folder of published runs.", _WHICH, metavar="DIR", default="results"),
]
OwnColumns = Annotated[
    Mapping[str, str],
    column_option(
        "Where --data has id, text, turns, labels, speaker and so on. Repeatable.", _WHICH
    ),
]


class NameSettings(TypedDict, total=False):
    """These settle a name that several runs share."""

    benchmark: Annotated[
        PathLike | Sequence[PathLike],
        Option("A name means its run on this benchmark, or on this YAML spec.", _WHICH),
    ]
    split: WhichSplit
    gold: WhichGold


class OwnDataSettings(TypedDict, total=False):
    data: Annotated[
        PathLike | Sequence[PathLike],
        Option("The private file that a published run was made on.", _WHICH, metavar="PATH"),
    ]
    columns: OwnColumns


class RunSettings(NameSettings, OwnDataSettings, total=False):
    results: Results


class GradeRunSettings(GradeSettings, NameSettings, ReferralSettings, total=False):
    pass


class RerunSettings(EvalSettings, AuditRoles, total=False):
    """Each gives what a run does not hold, or replaces what it does."""

    results: Results
    model: Annotated[str, Option("The model, where its name is private.", flags="--model -m")]
    judges: Annotated[
        Sequence[str], Option("A judge, where its name is private. Repeatable.", flags="--judge -j")
    ]
    system_prompt: Annotated[PathLike, Option("For replies: the system prompt.", metavar="PATH")]
    rubric: Annotated[PathLike, Option("For grades or an audit: the rubric.", metavar="PATH")]


class CheckSettings(OwnDataSettings, total=False):
    benchmark: Annotated[
        PathLike | Sequence[PathLike],
        Option("The private spec that a published run was made on.", _WHICH),
    ]


class TrainSettings(TypedDict, total=False):
    """The options of `train`. Each is also a key of a training config."""

    base: Annotated[
        PathLike, Option("baseline:tfidf, or an encoder or open chat model: a hub id or a folder.")
    ]
    benchmark: Annotated[
        PathLike, Option("Whose labels to learn: a name or a spec.", _DATA, default="cradle")
    ]
    train_split: Annotated[str | None, Option("The split to train on.", _DATA)]
    gold: Gold
    data: Annotated[
        PathLike | None,
        Option("Labelled posts of your own, such as a file from `label`.", _DATA, metavar="PATH"),
    ]
    limit: Annotated[int | None, Option("Only a random N rows.", _DATA, min=1)]
    held_out: Annotated[
        float, Option("The share kept to choose thresholds and checkpoints.", _DATA, default="0.1")
    ]
    recall_target: Annotated[
        float | None, Option("Lower a detector's thresholds to this held-out recall.")
    ]
    seed: Annotated[int, Option("The random seed.", default="0")]
    revision: Annotated[str | None, Option("A hub branch, tag or commit.", _TUNING)]
    epochs: Annotated[float, Option("Passes over the rows.", _TUNING, default="3")]
    steps: Annotated[int | None, Option("Optimiser steps, in place of --epochs.", _TUNING)]
    learning_rate: Annotated[
        float, Option("The peak learning rate.", _TUNING, default="1e-4; chat models 2e-4")
    ]
    batch_size: Annotated[
        int, Option("Rows at once on each device.", _TUNING, default="16; chat models 8")
    ]
    accumulate: Annotated[int, Option("Gradient accumulation steps.", _TUNING, default="1")]
    max_length: Annotated[
        int | None, Option("Tokens of a post, or of a chat model's whole prompt.", _TUNING)
    ]
    checkpoint_every: Annotated[
        int | None, Option("Steps between checkpoints.", _TUNING, default="an epoch, up to 200")
    ]
    dtype: Annotated[str | None, Option("bfloat16 or float32.", _TUNING)]
    gradient_checkpointing: Annotated[bool | None, Option("Spend time to save memory.", _TUNING)]
    lora_rank: Annotated[int, Option("The adapter's rank.", _CHAT, default="16")]
    lora_alpha: Annotated[int | None, Option("The LoRA scaling factor.", _CHAT, default="2 x rank")]
    qlora: Annotated[bool | None, Option("Quantise the base model to 4 bits.", _CHAT)]
    prompt: Annotated[PathLike | None, Option("A bundled prompt, or a file.", _CHAT)]
    chat_template_kwargs: Annotated[Mapping[str, Any], _TEMPLATE_ARG._replace(panel=_CHAT)]


@cache
def _declared() -> dict[str, Setting]:
    every_group = filter(is_typeddict, globals().values())
    return {setting.name: setting for group in every_group for setting in settings_of(group)}


def flag_for(keyword: str) -> str:
    setting = _declared().get(keyword)
    return setting.flags[0] if setting else plain_flag(keyword)


def keywords_for(record: str) -> dict[str, str]:
    """Return the keyword for each of the record's fields that has another name."""
    keywords = {}
    for setting in _declared().values():
        owner, _, field = (setting.option.field or "").partition(".")
        if owner == record:
            keywords[field] = setting.name
    return keywords
