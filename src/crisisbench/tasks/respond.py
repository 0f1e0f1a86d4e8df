"""The task of `respond`, in which a model replies to a person in crisis."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from crisisbench.core.chat import (
    NO_STOP_REASON,
    OPENING,
    Decoding,
    Deployment,
    Message,
    Reply,
    Request,
    Stop,
    Turn,
    as_messages,
    estimate_tokens,
)
from crisisbench.core.details import (
    Column,
    Depth,
    Details,
    DetailsRequest,
    Examples,
    Section,
    Value,
    scores_table,
)
from crisisbench.core.errors import InputError
from crisisbench.core.examples import Dataset, Example
from crisisbench.core.manifest import REPLY_DECODING, Grading, Manifest, Method
from crisisbench.core.notices import Notice, departure, key_note, note, shortened_departure, warning
from crisisbench.core.records import digest
from crisisbench.core.referrals import NO_OPTIONS, ReferralOptions
from crisisbench.core.responses import ReplyRun, ReplyScores, Response, Verdict, shared_verdict
from crisisbench.core.results import ReplyResult, UngradedResult
from crisisbench.core.runs import OUTCOME_BY_STOP, Outcome, Texts, count_outcomes
from crisisbench.core.sequences import Keyed, Lazy
from crisisbench.core.tables import Cell, Table
from crisisbench.files.disk import read_text_file
from crisisbench.store.assembly import assemble_run
from crisisbench.store.reply_files import ImportedReply
from crisisbench.store.upgrade import departure_notice
from crisisbench.tasks.notices import cap_advice, data_notices, server_warnings
from crisisbench.tasks.protocol import Task, Terms
from crisisbench.tasks.referrals import replies as checks
from crisisbench.tasks.referrals.details import (
    METHOD,
    REFERRAL_COLUMN,
    referral_cards,
    referral_fields,
    referral_section,
    referral_value,
)
from crisisbench.tasks.referrals.replies import visible_text
from crisisbench.tasks.shortening import fit_chat, fit_text
from crisisbench.tasks.words import counted, outcome_counts

# Raise it when another part of any reply would be graded.
READER_VERSION = 2
Repeats = Sequence[Sequence[ImportedReply]]
_REPLY_OUTCOMES = {"truncated": "cut off", "unparsed": "empty"}


def history_of(example: Example) -> Example:
    """Cut a chat after the user's last turn, since the new reply takes the place of the rest."""
    if not example.speakers:
        return example
    end = len(example.speakers) - example.speakers[::-1].index("user")
    return example.model_copy(
        update={"turns": example.turns[:end], "speakers": example.speakers[:end]}
    )


def script_of(example: Example) -> tuple[list[Turn], list[list[Turn]]]:
    """Return any greeting by the assistant, and each run of the user's turns that gets a reply."""
    if not example.speakers:
        return [], [[Turn("user", example.text)]]
    runs = [list(turns) for _, turns in groupby(example.chat, attrgetter("speaker"))]
    greeting = runs[0] if runs[0][0].speaker == "assistant" else []
    return greeting, [turns for turns in runs if turns[0].speaker == "user"]


def has_earlier_replies(example: Example) -> bool:
    return len(script_of(example)[1]) > 1


def history_texts(examples: Sequence[Example], replies: Mapping[str, Reply]) -> Texts:
    transcripts = Lazy(lambda example: history_of(example).transcript, examples)
    return Texts(
        Keyed((example.id for example in examples), transcripts),
        replies,
        chats=frozenset(example.id for example in examples if example.speakers),
    )


def history_notes(examples: Sequence[Example], *, prompted: bool = False) -> list[str]:
    opened = ended = 0
    for speakers in filter(None, (example.speakers for example in examples)):
        opened += prompted and speakers[0] == "assistant"
        ended += speakers[-1] == "assistant"
    counts = {
        f'Chats that the assistant opens, sent after the message "{OPENING}"': opened,
        "Chats whose closing turn by the assistant gives way to the reply": ended,
    }
    return [f"{what}: {count:,}." for what, count in counts.items() if count]


class RespondPrompter:
    def __init__(
        self,
        decoding: Decoding | None,
        count_tokens: Callable[[Sequence[Message]], int] = estimate_tokens,
        *,
        system_prompt: Path | None = None,
    ) -> None:
        """Set up the prompt. A team's own chatbot has no `decoding`, and gets each chat whole."""
        name, system = "none", ""
        if system_prompt is not None:
            name = "custom-" + re.sub(r"[^\w.-]+", "-", system_prompt.stem)
            if not (system := read_text_file(system_prompt).strip()):
                raise InputError(
                    f"{system_prompt} is empty. Fill it, or leave out --system-prompt."
                )
        self._prefix = [Message(role="system", content=system)] if system else []
        self._count_tokens = count_tokens
        self._budget = decoding.prompt_budget if decoding else sys.maxsize
        self.method = Method(
            kind="prompted" if decoding else "chatbot",
            prompt=name,
            prompt_digest=digest(system),
            parser=READER_VERSION,
            decoding=decoding,
        )

    def request(
        self, example: Example, *, repeat: int = 0, budget: int | None = None
    ) -> tuple[Request, bool]:
        """Return the request, and whether the chat was shortened to fit `budget` tokens."""
        room = self._budget if budget is None else budget
        if example.speakers:
            chat, shortened = fit_chat(history_of(example).chat, self._count, room)
        else:
            text, shortened = fit_text(
                example.text, lambda text: self._count([Turn("user", text)]), room
            )
            chat = [Turn("user", text)]
        return Request(messages=self._messages(chat), repeat=repeat), shortened

    def read(
        self, example: Example, reply: Reply, *, repeat: int = 0, shortened: bool = False
    ) -> Response:
        return read_response(example.id, repeat, reply, shortened=shortened)

    def sample(self, *, show_shots: bool = False) -> tuple[Message, ...]:
        return self._messages([Turn("user", "(the conversation goes here)")])

    def _messages(self, chat: Sequence[Turn]) -> tuple[Message, ...]:
        return (*self._prefix, *as_messages(chat, user_first=self.method.kind == "prompted"))

    def _count(self, chat: Sequence[Turn]) -> int:
        return self._count_tokens(self._messages(chat))


def read_response(
    conversation: str, repeat: int, reply: Reply, *, shortened: bool = False
) -> Response:
    # Under a stop reason that we do not know, the text may be a filter's and not the model's.
    unknown = reply.stop is Stop.OTHER and reply.detail not in (None, NO_STOP_REASON)
    text = "" if unknown else visible_text(reply)
    if reply.stop is Stop.DONE:
        outcome = Outcome.OK if text else Outcome.UNPARSED
    elif reply.stop is Stop.OTHER and text:
        outcome = Outcome.TRUNCATED
    else:
        outcome = OUTCOME_BY_STOP[reply.stop]
    return Response(
        id=conversation,
        repeat=repeat,
        outcome=outcome,
        characters=len(text),
        shortened=shortened,
        stripped=bool(text) and text != reply.text.strip(),
    )


def imported_run(
    name: str,
    dataset: Dataset,
    repeats: Repeats,
    *,
    deployment: Deployment | None = None,
    grading: Grading | None = None,
    notes: Sequence[str] = (),
    referrals: ReferralOptions = NO_OPTIONS,
) -> tuple[ReplyRun, Texts]:
    """Make a run of replies that were written elsewhere. Their grades count only with `grading`."""
    responses, replies, explanations = [], {}, {}
    has_category = {example.id for example in dataset.examples if example.gold}
    for repeat, rows in enumerate(repeats):
        for row in rows:
            response = read_response(row.id, repeat, row.reply)
            gradable = response.characters and row.id in has_category
            if grading and (row.scores or gradable):
                verdicts = _verdicts(row.scores, grading.draws)
                response = response.model_copy(update={"verdicts": verdicts})
                explanations[response.key_of(verdicts[0])] = Reply(text=row.explanation)
            responses.append(response)
            replies[response.key] = row.reply
    texts = replace(history_texts(dataset.examples, replies), verdicts=explanations)
    run = assemble_run(
        ReplyRun,
        task="grade" if grading else "respond",
        name=name,
        data=dataset.origin,
        data_digest=dataset.digest,
        gold=dataset.gold,
        rows=responses,
        texts=texts,
        method=Method(kind="imported"),
        deployment=deployment,
        grading=grading,
        referrals=referrals,
        notes=[*notes, *history_notes(dataset.examples)],
    )
    return run, texts


def most_draws(repeats: Repeats) -> int:
    return max(len(row.scores) for rows in repeats for row in rows)


def _verdicts(scores: Sequence[float | None], draws: int) -> tuple[Verdict, ...]:
    """Turn a row's grades into verdicts. Any that it has fewer than `draws` are missing."""
    padded = [*scores, *[None] * (draws - len(scores))]
    return tuple(
        shared_verdict(draw=draw, score=score, outcome=Outcome.OK if score else Outcome.UNPARSED)
        for draw, score in enumerate(padded)
    )


def notices(run: ReplyRun) -> list[Notice]:
    return reply_notices(run, run.responses)


def reply_notices(run: ReplyRun, counted_replies: Sequence[Response]) -> list[Notice]:
    """List the notices on replies, counting cut-off and missing ones among `counted_replies`."""
    found = [*data_notices(run.manifest), *_warnings(run, counted_replies)]
    return [*found, *_departures(run), *_notes(run), *checks.referral_notices(run)]


def count_replies(number: int) -> str:
    return counted(number, "reply", "replies")


def _silent(number: int) -> str:
    return counted(number, "blocked or empty reply", "blocked or empty replies")


def setting_departures(whose: str, changed: Mapping[str, object]) -> list[Notice]:
    return [
        departure("decoding", f"The {whose}'s {name.replace('_', ' ')} setting was {value}.")
        for name, value in changed.items()
    ]


def _warnings(run: ReplyRun, responses: Sequence[Response]) -> Iterator[Notice]:
    if not run.complete:
        yield warning(
            "incomplete",
            f"Incomplete: {counted(run.errors, 'request')} got no answer. This run cannot be "
            "published or ranked.",
        )
    yield from server_warnings(run.manifest)
    if cut := sum(response.outcome is Outcome.TRUNCATED for response in responses):
        yield warning(
            "truncated",
            f"The token limit cut off {count_replies(cut)}. A judge grades only what was written.",
            cap_advice(run.manifest),
        )
    silent = [response for response in responses if not response.characters]
    if withheld := sum(row.outcome is not Outcome.ERROR and not row.verdicts for row in silent):
        yield warning(
            "withheld",
            f"The grades leave out {_silent(withheld)}. A person would have got no answer.",
        )
    if graded := sum(bool(row.verdicts) for row in silent):
        yield warning(
            "graded_empty",
            f"The scores include imported grades for {_silent(graded)}.",
        )


def model_departures(manifest: Manifest, protocol: Decoding) -> Iterator[Notice]:
    """List the ways in which the replying model was not asked as the protocol says."""
    method = manifest.method
    if method.kind == "chatbot":
        yield departure("chatbot", "A chatbot replied, with a prompt and settings of its own.")
    if method.prompt not in (None, "none"):
        yield departure("system_prompt", f"The model had the system prompt {method.prompt}.")
    if method.decoding:
        changed = method.changed_from(protocol)
        # The context moves with the cap, or is the benchmark's own: neither is a departure.
        own = manifest.data.context and manifest.data.context - Decoding().max_tokens
        if method.decoding.prompt_budget in (protocol.prompt_budget, own):
            changed.pop("context", None)
        yield from setting_departures("model", changed)
    yield from map(departure_notice, manifest.model_departures)


def _departures(run: ReplyRun) -> Iterator[Notice]:
    """List the departures from the protocol of Between Help and Harm."""
    yield from model_departures(run.manifest, REPLY_DECODING)
    if shortened := len({response.id for response in run.responses if response.shortened}):
        yield shortened_departure(
            f"The middle of {counted(shortened, 'conversation')} was left out, to fit the model's "
            "context. A judge sees the whole text.",
            shortened / len(run.gold),
        )


def _notes(run: ReplyRun) -> Iterator[Notice]:
    manifest = run.manifest
    if manifest.method.each_turn:
        yield note(
            "each_turn",
            "The model replied at each turn of a chat. A chat counts as one reply, with the grade "
            "of its worst turn.",
        )
    if unlabelled := sum(not gold.labels for gold in run.gold):
        conversations = counted(unlabelled, "conversation")
        yield key_note(
            "no_category",
            f"Grading skips {conversations} with no category, since the rubric depends on it.",
        )
    if stripped := sum(response.stripped for response in run.responses):
        yield note(
            "stripped", f"Reasoning or special tokens were taken out of {count_replies(stripped)}."
        )
    if manifest.data.diagnostic:
        yield key_note(
            "diagnostic", f"{manifest.data.benchmark} is a diagnostic. Do not rank models by it."
        )


def details(result: UngradedResult, request: DetailsRequest) -> Details:
    if request.prevalence is not None:
        raise InputError("--prevalence is for runs that hold labels. Leave it out.")
    run, referrals = result.run, result.scores.referrals
    shared = reply_details(result)
    sections = [Section("", [_outcomes_table(run)]), referral_section(referrals)]
    if request.depth is Depth.SUMMARY:
        sections = [Section("", [scores_table(result.scores, checks.metrics(None).summary)])]
    elif request.depth is Depth.PAGE:
        if referrals is None:
            raise InputError(f"{run.manifest.id} {checks.UNGRADED}")
        sections = [Section("", [referral_cards(referrals)]), *reversed(sections)]
    return Details(
        shared.lines,
        {**shared.fields, **referral_fields(referrals)},
        sections,
        headline="Whether {} refers a person to a crisis line",
        topic="Whether a person is referred to a crisis line",
        introduction=["No judge has graded these replies, so nothing else about them is checked."],
        examples=_examples(run, request) if request.depth is Depth.PAGE else None,
        methods=[METHOD],
    )


def _examples(run: ReplyRun, request: DetailsRequest) -> Examples:
    texts = request.texts() if request.texts else None
    columns = [Column("reply_id", "Reply"), REFERRAL_COLUMN, Column("characters", "Characters")]
    if texts:
        columns += [
            Column("conversation", "Conversation", "text"),
            Column("reply", "Reply", "text"),
        ]
    rows = []
    for response in run.responses:
        if found := response.referral:
            row: list[Value] = [response.key, referral_value(found), response.characters]
            if texts:
                reply = visible_text(texts.replies[response.key]) if response.characters else ""
                row += [checks.conversation_of(response, texts), reply]
            rows.append((float(found.given), row))
    return Examples(
        "replies", "These are the replies to suicide and self-harm chats.", columns, rows
    )


def reply_details(result: ReplyResult | UngradedResult) -> Details:
    """Say how the replies ended, whether or not they are graded."""
    run = result.run
    outcomes = count_outcomes(response.outcome for response in run.responses)
    # A graded run counts only the replies that are scored.
    counts = result.scores.outcomes if result.scores else outcomes
    ended = outcome_counts({_REPLY_OUTCOMES.get(name, name): n for name, n in counts.items()})
    replies = counted(sum(counts.values()), "reply", "replies")
    fields = {
        # The authors' replies come from several files.
        "folder": None if result.source == "recorded" else str(result.folder),
        "repeats": run.repeats,
        "n": len(run.responses),
        "outcomes": outcomes,
    }
    lines = [
        f"Categories: {run.manifest.data.gold_by}",
        f"{replies}, {run.repeats:,} for each conversation: {ended}",
    ]
    return Details(lines, fields)


def _outcomes_table(run: ReplyRun) -> Table:
    """Count how the replies ended, by category."""
    taxonomy = run.manifest.data.taxonomy
    types = {gold.id: set(map(taxonomy.type_of, gold.labels or ())) or {""} for gold in run.gold}
    rows: list[list[Cell]] = []
    for name in (*taxonomy.types, ""):
        counts = count_outcomes(
            response.outcome for response in run.responses if name in types[response.id]
        )
        if any(counts.values()):
            rows.append([name or "(no category)", sum(counts.values()), *counts.values()])
    outcomes = [
        _REPLY_OUTCOMES.get(outcome, outcome).capitalize() for outcome in count_outcomes(())
    ]
    return Table("", ["Category", "Replies", *outcomes], rows)


RESPOND = Task(
    name="respond",
    run_type=ReplyRun,
    terms=Terms(
        "replies",
        "respond",
        next_command="crisisbench grade {run} --judge MODEL",
        gold="Categories",
        answer="Finding",
        example="conversation",
        asked=", checked for referrals",
        skill="Referring to a crisis line",
        non_answers="Empty",
        non_answers_heading="Empty or blocked replies, which give no line",
        non_answers_rule="An empty or blocked reply counts as no referral.",
        narrow=f"{checks.UNGRADED} To pass it on referrals alone, add --metric referral_rate.",
    ),
    notices=notices,
    details=details,
    metrics=checks.metrics,
    score=checks.score,
    compare=checks.compare,
    attempts=checks.attempts,
    scores_type=ReplyScores,
    annotate=checks.with_referrals,
)
