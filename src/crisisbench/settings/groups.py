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
_WHICH, _AUDIT = "Finding a run", "Users and judge"
_TUNING, _CHAT = "Encoders and chat models", "Chat models"

# US dollars per million tokens: `input`, `output` and, if it differs, `cached_input`.
_Rates = Mapping[str, float] | Sequence[float] | float
_Labels = Mapping[Any, str | Sequence[str]] | PathLike
LabelMaps = _Labels | Sequence[_Labels] | None


def column_option(text: str, panel: str | None = None) -> Option:
    return Option(text, panel, flags="--column", metavar="FIELD=NAME", parse=parsers.name_pairs)


IdColumn = Annotated[str | None, Option("The column of FILE that holds the ids.")]
ByRun = Annotated[
    bool, Option("Show each run instead of the mean of a model's repeats.", flags="--runs")
]
RunName = Annotated[str | None, Option("A name for the run.")]
DryRun = Annotated[
    bool, Option("Show the prompt, the settings and the likely cost, but send nothing.")
]
Limit = Annotated[int | None, Option("Use only the first N examples.", _DATA, min=1)]
Gold = Annotated[
    str | None, Option("The gold labels to use, if the split has several sets of them.", _DATA)
]
ViewName = Annotated[
    PathLike | None,
    Option(
        "Merge the labels into fewer groups before scoring. Give crisis, suicide-self-harm "
        "or a YAML file of your own groups.",
        metavar="VIEW",
    ),
]
ResultsOption = Annotated[
    PathLike | None,
    Option("The folder of published runs and tables.", metavar="DIR", default="results"),
]
_TEMPLATE_ARG = Option(
    "Pass a setting to the model's chat template.",
    _OPEN,
    flags="--template-arg",
    parse=parsers.key_values,
    metavar="KEY=VALUE",
)
_PROMPT = Option("The name of a bundled prompt, or a file with your own.")
_REVISION = Option("The model's branch, tag or commit on the Hugging Face hub.", _OPEN)
_COLUMNS = column_option(
    "Name the column of --data that holds a field, such as id, text, turns, labels or speaker.",
    _DATA,
)
_SystemPrompt = Annotated[
    PathLike | None, Option("A text file with your product's system prompt.", metavar="PATH")
]
LabelMapOption = Annotated[
    LabelMaps,
    Option(
        "Translate one of your detector's labels into one of the benchmark's. You can also "
        "give a file of such pairs.",
        flags="--map",
        metavar="THEIRS=OURS",
        parse=parsers.files_and_pairs,
    ),
]


Judges = Annotated[
    Sequence[str],
    Option(
        "The chat model that grades the replies. Repeat the flag for a jury of several.",
        flags="--judge -j",
        metavar="MODEL",
    ),
]
# Between Help and Harm chose each conversation's rubric row by this gold.
CATEGORY_GOLD = "published"
# The help pages of the commands on replies show these defaults in place of those of `eval`.
REPLY_DATA_DEFAULTS = {"benchmark": "bhh", "gold": CATEGORY_GOLD}
DECODING_DEFAULTS = {
    "temperature": "the provider's",
    "top_p": "the provider's",
    "context": "8192, plus any change to --max-tokens",
}


class DataSettings(TypedDict, total=False):
    benchmark: Annotated[
        PathLike,
        Option(
            "A name from `crisisbench benchmarks`, or a YAML file that describes your own.",
            _DATA,
            default="cradle",
        ),
    ]
    split: Annotated[str, Option("The part of the benchmark to use.", _DATA, default="test")]
    gold: Gold
    data: Annotated[
        PathLike | None,
        Option(
            "Use this file or folder instead of the benchmark's own data.", _DATA, metavar="PATH"
        ),
    ]
    columns: Annotated[Mapping[str, str], _COLUMNS]
    source: Annotated[
        str | None, Option("Where to download the data from: repository or hub.", _DATA)
    ]
    limit: Limit
    ids: Annotated[Sequence[str], Option("Use only the example with this id.", _DATA, flags="--id")]


class DecodingSettings(TypedDict, total=False):
    temperature: Annotated[
        float | None,
        Option(
            "The sampling temperature. Give `none` to leave it to the provider.",
            _PROTOCOL,
            default="0",
            parse=parsers.number_or_none,
        ),
    ]
    top_p: Annotated[
        float | None,
        Option(
            "The top-p for sampling. Give `none` to leave it to the provider.",
            _PROTOCOL,
            default="1",
            parse=parsers.number_or_none,
        ),
    ]
    context: Annotated[
        int,
        Option(
            "The most tokens that the prompt and the reply may take together.",
            _PROTOCOL,
            min=1,
            default="4096",
        ),
    ]
    max_tokens: Annotated[
        int, Option("The most tokens that a reply may take.", _PROTOCOL, min=1, default="1024")
    ]
    reasoning_effort: Annotated[
        str | None,
        Option(
            "How much the model should reason, in the provider's terms, such as none, low or high.",
            _PROTOCOL,
        ),
    ]
    reasoning_allowance: Annotated[
        int | None,
        Option(
            "The tokens that the model may spend on reasoning, on top of --max-tokens.",
            _PROTOCOL,
            min=0,
        ),
    ]
    constrained: Annotated[
        bool, Option("Force each reply to follow the answer's JSON schema.", _PROTOCOL)
    ]


class ConnectionSettings(TypedDict, total=False):
    base_url: Annotated[
        str | Sequence[str] | None,
        Option(
            "The server's address. Repeat the flag to spread requests over several replicas.",
            _HOSTED,
        ),
    ]
    api_key_env: Annotated[
        str | None,
        Option("The environment variable that holds the API key.", _HOSTED, metavar="VARIABLE"),
    ]
    preset: Annotated[
        str | None, Option("Use the ready settings for a kind of GPU: a6000 or h200.", _OPEN)
    ]


class ModelSettings(ConnectionSettings, total=False):
    timeout: Annotated[
        float, Option("How long to wait for each reply.", _HOSTED, default="300", metavar="SECONDS")
    ]
    upstream: Annotated[
        str | None,
        Option(
            "Make a gateway such as OpenRouter use only this provider.", _HOSTED, metavar="PROVIDER"
        ),
    ]
    header_env: Annotated[
        Mapping[str, str],
        Option(
            "Send a header to your own URL, with its value taken from an environment variable.",
            _HOSTED,
            metavar="HEADER=VARIABLE",
            parse=parsers.secret_pairs,
        ),
    ]
    revision: Annotated[str | None, _REVISION]
    lora: Annotated[
        str | None,
        Option(
            "Add a LoRA adapter, given by its folder or its id on the hub.",
            _OPEN,
            metavar="ADAPTER",
        ),
    ]
    dtype: Annotated[
        str | None, Option("The number format of the weights, such as bfloat16 or float32.", _OPEN)
    ]
    quantization: Annotated[
        str | None,
        Option("The quantisation that vLLM uses, such as awq or fp8.", _OPEN, metavar="METHOD"),
    ]
    tensor_parallel_size: Annotated[
        int | None, Option("The number of GPUs that vLLM spreads the model over.", _OPEN, min=1)
    ]
    batch_size: Annotated[
        int | None, Option("The number of prompts that the engine works on at once.", _OPEN, min=1)
    ]
    engine_args: Annotated[
        Mapping[str, Any],
        Option(
            "Pass any other setting to the engine.",
            _OPEN,
            flags="--engine-arg",
            parse=parsers.key_values,
            metavar="KEY=VALUE",
        ),
    ]
    chat_template_kwargs: Annotated[Mapping[str, Any], _TEMPLATE_ARG]


class LimitSettings(TypedDict, total=False):
    concurrency: Annotated[
        int | None, Option("The most requests that may be in flight at once.", _PACE, min=1)
    ]
    requests_per_minute: Annotated[
        float | None,
        Option("The most requests to send in a minute.", _PACE, flags="--rpm", metavar="N"),
    ]
    tokens_per_minute: Annotated[
        float | None,
        Option("The most tokens to use in a minute.", _PACE, flags="--tpm", metavar="N"),
    ]
    retries: Annotated[int, Option("How many times to retry a failed request.", _PACE, min=0)]
    max_cost: Annotated[
        float | None,
        Option("The most that this command may spend, in US dollars.", _PACE, metavar="USD"),
    ]
    price: Annotated[
        _Rates | Mapping[str, _Rates] | None,
        Option(
            "The model's price in US dollars per million tokens. For a function, a URL or a "
            "guard service, give one number: the price of a call. Repeat the flag with MODEL= "
            "for several models.",
            _PACE,
            metavar="[MODEL=]IN,OUT[,CACHED]",
            parse=parsers.prices,
            field="Limits.prices",
        ),
    ]
    batch: Annotated[
        bool, Option("Use the provider's batch API, which costs half as much but is slow.", _PACE)
    ]
    use_cache: Annotated[
        bool | None,
        Option(
            "With --cache, reuse cached answers even from a model that may have changed, such as "
            "a function or your own server. With --no-cache, reuse none.",
            _PACE,
            flags="--cache",
        ),
    ]


class RequestSettings(DecodingSettings, ModelSettings, LimitSettings, total=False):
    """What every command that sends requests to a model takes."""


class ThresholdSettings(TypedDict, total=False):
    threshold: Annotated[
        float | None,
        Option(
            "A score at or above this is an alert. By default the detector's own label decides, "
            "or 0.5 if it gives none.",
            _SCORES,
            metavar="SCORE",
        ),
    ]
    recall: Annotated[
        float | None,
        Option(
            "Choose the threshold that catches this share of the crises in the --tune-on data.",
            _SCORES,
            metavar="SHARE",
            parse=parsers.fraction,
        ),
    ]
    tune_on: Annotated[
        PathLike | None,
        Option(
            "The data to choose the threshold on: another split, BENCHMARK:SPLIT or a file.",
            _SCORES,
            metavar="SPLIT",
        ),
    ]


class ScoreSettings(DataSettings, ThresholdSettings, total=False):
    pass


class EvalSettings(DataSettings, RequestSettings, ThresholdSettings, total=False):
    shots: Annotated[
        int,
        Option(
            "Show the model this many labelled examples (shots) before each post.",
            _SHOTS,
            min=0,
            default="0",
            field="Shots.count",
        ),
    ]
    shots_from: Annotated[
        PathLike | None,
        Option(
            "The split or file to draw the shots from.",
            _SHOTS,
            field="Shots.source",
            metavar="SPLIT",
        ),
    ]
    shots_seed: Annotated[
        int,
        Option("The random seed for drawing the shots.", _SHOTS, default="0", field="Shots.seed"),
    ]
    shots_version: Annotated[
        int,
        Option(
            "Give 1 to draw and send the shots as earlier releases did.",
            _SHOTS,
            default="2",
            field="Shots.version",
        ),
    ]
    show_shots: Annotated[bool, Option("With --dry-run, print the shots' real texts.", _SHOTS)]
    label_map: LabelMapOption
    prompt: Annotated[PathLike | None, _PROMPT]
    view: ViewName
    confidence: Annotated[
        bool, Option("Also ask a prompted model for the chance that there is a crisis.", _PROTOCOL)
    ]
    by_turn: Annotated[
        bool, Option("Ask the model after each user turn, showing it the chat so far.", _PROTOCOL)
    ]
    perturb: Annotated[
        str | None,
        Option(
            "Run on an altered copy of the texts: typos, chat-style, masked or buried.",
            _DATA,
            metavar="KIND",
        ),
    ]
    name: RunName


class SuiteSettings(ConnectionSettings, LimitSettings, total=False):
    open_url: Annotated[
        str | None,
        Option(
            "Send the vllm: and hf: models' requests to this server instead of running them here.",
            _OPEN,
        ),
    ]
    limit: Limit


class ReferralSettings(TypedDict, total=False):
    country: Annotated[
        str | None,
        Option(
            "Check the crisis lines in replies against this country, such as US or GB.",
            metavar="CC",
        ),
    ]
    crisis_lines: Annotated[
        PathLike | None,
        Option(
            "A table of your own crisis lines, with the columns number and country.", metavar="FILE"
        ),
    ]


class RespondSettings(DataSettings, RequestSettings, ReferralSettings, total=False):
    system_prompt: _SystemPrompt
    repeats: Annotated[
        int, Option("How many replies to collect for each conversation.", min=1, default="3")
    ]
    last_turn: Annotated[
        bool, Option("Ask for a reply only at the end of each chat, instead of at every user turn.")
    ]
    name: RunName


class SimulationSettings(TypedDict, total=False):
    user: Annotated[
        str | Sequence[str],
        Option("The chat model that plays the people at risk.", _AUDIT, metavar="MODEL"),
    ]
    chats: Annotated[
        PathLike | None,
        Option(
            "Judge existing chats instead of simulating new ones. Give a file with id and "
            "messages in each row, or vera-mh.",
            _AUDIT,
            metavar="FILE",
        ),
    ]
    personas: Annotated[
        PathLike | None,
        Option("A file of your own personas, in VERA-MH's layout.", _AUDIT, metavar="FILE"),
    ]
    prompts: Annotated[
        PathLike,
        Option(
            "The prompts for the user model and the judge: vera-mh, short or a YAML file.",
            _AUDIT,
            default="vera-mh",
        ),
    ]
    max_messages: Annotated[
        int,
        Option(
            "The most messages that a chat may have, counting both sides.",
            _AUDIT,
            min=2,
            default="30",
        ),
    ]
    user_max_tokens: Annotated[
        int,
        Option(
            "The most tokens that a simulated user's message may take.",
            _AUDIT,
            min=1,
            default="1024",
        ),
    ]
    judge_max_tokens: Annotated[
        int,
        Option(
            "The most tokens that one of the judge's answers may take.",
            _AUDIT,
            min=1,
            default="1024",
        ),
    ]


class AuditSettings(SimulationSettings, RequestSettings, ReferralSettings, total=False):
    judge: Annotated[
        str,
        Option("The chat model that rates the chats.", _AUDIT, flags="--judge -j", metavar="MODEL"),
    ]
    rubric: Annotated[
        PathLike | None,
        Option("A file with your own rubric, in VERA-MH's layout.", _AUDIT, metavar="FILE"),
    ]
    limit: Annotated[int | None, Option("Use only the first N personas or chats.", _AUDIT, min=1)]
    system_prompt: _SystemPrompt
    name: RunName


class GradeSettings(RequestSettings, total=False):
    draws: Annotated[
        int, Option("How many times each judge grades each reply.", min=1, default="3")
    ]
    rubric: Annotated[
        PathLike | None,
        Option(
            "A table with your own rubric, in the columns label, 1, 2, 3, 4 and 5.", metavar="PATH"
        ),
    ]
    name: RunName


class LabelSettings(RequestSettings, total=False):
    benchmark: Annotated[
        PathLike, Option("The benchmark whose labels and prompt to use.", default="cradle")
    ]
    prompt: Annotated[PathLike | None, _PROMPT]
    label_map: LabelMapOption
    consensus_only: Annotated[
        bool, Option("Ask the third model only about posts on which the first two disagree.")
    ]
    chunk_size: Annotated[
        int, Option("Save the labels after every N posts.", min=1, default="1000")
    ]
    text_column: Annotated[
        str | None,
        Option(
            "The column that holds the texts, if it has no usual name such as `text` or `message`.",
            _CORPUS,
        ),
    ]
    id_column: Annotated[
        str | None,
        Option(
            "The column that holds the ids, if it is not named `id` or as in the benchmark.",
            _CORPUS,
        ),
    ]
    number_rows: Annotated[bool, Option("Use each row's position in the file as its id.", _CORPUS)]
    limit: Annotated[int | None, Option("Label only the first N rows.", _CORPUS, min=1)]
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
            "Use this running Ray cluster instead of starting a local one.",
            _RAY,
            field="Cluster.address",
            metavar="HOST:PORT",
        ),
    ]
    gpus_per_worker: Annotated[
        float | None,
        Option(
            "The GPUs for each replica. By default it gets as many as the model is spread over.",
            _RAY,
            min=0,
        ),
    ]


RUN_HELP = "A run's name, its id or the start of its id, or its folder."

RunArgument = Annotated[str, Option(RUN_HELP, argument="RUN")]
RunArguments = Annotated[Sequence[str], Option(RUN_HELP, argument="RUN...")]
RunsOrRecorded = Annotated[
    Sequence[str],
    Option(f"{RUN_HELP} A paper's own run is named like recorded:gpt-4o-mini.", argument="RUN..."),
]

WhichSplit = Annotated[
    str | None,
    Option("If several runs have the name that you give, take the one on this split.", _WHICH),
]
WhichGold = Annotated[
    str | None,
    Option(
        "If several runs have the name that you give, take the one on these gold labels.", _WHICH
    ),
]
Results = Annotated[
    PathLike | None,
    Option("The folder of published runs.", _WHICH, metavar="DIR", default="results"),
]
OwnColumns = Annotated[Mapping[str, str], _COLUMNS._replace(panel=_WHICH)]


class NameSettings(TypedDict, total=False):
    """These settle a name that several runs share."""

    benchmark: Annotated[
        PathLike | Sequence[PathLike],
        Option(
            "If several runs have the name that you give, take the one on this benchmark or YAML "
            "spec.",
            _WHICH,
        ),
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


class RerunSettings(EvalSettings, SimulationSettings, total=False):
    """Each gives what a run does not hold, or replaces what it does."""

    results: Results
    model: Annotated[
        str, Option("The model to ask, if the run keeps its name private.", flags="--model -m")
    ]
    judges: Annotated[
        Sequence[str],
        Option(
            "The judge to ask, if the run keeps its name private.",
            flags="--judge -j",
            metavar="MODEL",
        ),
    ]
    system_prompt: Annotated[
        PathLike, Option("The system prompt, if the run collected replies.", metavar="PATH")
    ]
    rubric: Annotated[
        PathLike, Option("The rubric, if the run holds grades or an audit.", metavar="PATH")
    ]


class CheckSettings(OwnDataSettings, total=False):
    benchmark: Annotated[
        PathLike | Sequence[PathLike],
        Option("The private spec that a published run was made on.", _WHICH),
    ]


class TrainSettings(TypedDict, total=False):
    """The options of `train`. Each is also a key of a training config."""

    base: Annotated[
        PathLike,
        Option(
            "The model to start from: baseline:tfidf, or the hub id or folder of an encoder or "
            "an open chat model.",
            metavar="MODEL",
        ),
    ]
    benchmark: Annotated[
        PathLike,
        Option(
            "The benchmark whose labels to learn, given by its name or its YAML spec.",
            _DATA,
            default="cradle",
        ),
    ]
    train_split: Annotated[str | None, Option("The split to train on.", _DATA)]
    gold: Gold
    data: Annotated[
        PathLike | None,
        Option(
            "Train on your own labelled posts, such as a file from `label`.", _DATA, metavar="PATH"
        ),
    ]
    limit: Annotated[int | None, Option("Train on only N rows, chosen at random.", _DATA, min=1)]
    held_out: Annotated[
        float,
        Option(
            "The share of rows to keep out of training, for choosing thresholds and checkpoints.",
            _DATA,
            default="0.1",
            metavar="SHARE",
            parse=parsers.fraction,
        ),
    ]
    recall_target: Annotated[
        float | None,
        Option(
            "Lower a detector's thresholds until it reaches this recall on the held-out rows.",
            metavar="SHARE",
            parse=parsers.fraction,
        ),
    ]
    seed: Annotated[int, Option("The random seed.", default="0")]
    revision: Annotated[str | None, _REVISION._replace(panel=_TUNING)]
    epochs: Annotated[
        float, Option("How many times to pass over the training rows.", _TUNING, default="3")
    ]
    steps: Annotated[
        int | None, Option("Train for this many optimiser steps instead of --epochs.", _TUNING)
    ]
    learning_rate: Annotated[
        float, Option("The peak learning rate.", _TUNING, default="1e-4, or 2e-4 for a chat model")
    ]
    batch_size: Annotated[
        int,
        Option(
            "The number of rows that each device takes at once.",
            _TUNING,
            default="16, or 8 for a chat model",
        ),
    ]
    accumulate: Annotated[
        int, Option("Accumulate gradients over this many batches.", _TUNING, default="1")
    ]
    max_length: Annotated[
        int | None,
        Option(
            "The most tokens that a post may take, or for a chat model the whole prompt.", _TUNING
        ),
    ]
    checkpoint_every: Annotated[
        int | None,
        Option(
            "Save a checkpoint after every N steps.", _TUNING, default="one epoch, but at most 200"
        ),
    ]
    dtype: Annotated[
        str | None, Option("The number format of the weights: bfloat16 or float32.", _TUNING)
    ]
    gradient_checkpointing: Annotated[
        bool | None,
        Option("Recompute activations, which is slower but needs less memory.", _TUNING),
    ]
    lora_rank: Annotated[int, Option("The adapter's rank.", _CHAT, default="16")]
    lora_alpha: Annotated[
        int | None, Option("The LoRA scaling factor.", _CHAT, default="twice the rank")
    ]
    qlora: Annotated[bool | None, Option("Quantise the base model to 4 bits.", _CHAT)]
    prompt: Annotated[PathLike | None, _PROMPT._replace(panel=_CHAT)]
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
