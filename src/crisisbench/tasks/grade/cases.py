"""Builds a judge's cases from a run's replies, and adds its verdicts to the run's rows."""

from collections.abc import Mapping, Sequence

from crisisbench.core.chat import Reply, Stop, Turn, render_chat
from crisisbench.core.errors import InputError
from crisisbench.core.records import compact
from crisisbench.core.responses import ReplyRun, Response, Verdict, shared_verdict
from crisisbench.core.runs import Texts
from crisisbench.core.sequences import Keyed, Lazy, Spool
from crisisbench.tasks.grade.prompter import Case
from crisisbench.tasks.grade.rubric import Rubric
from crisisbench.tasks.respond.prompter import visible_text


def cases_to_grade(run: ReplyRun, texts: Texts, rubric: Rubric) -> tuple[list[str], Sequence[Case]]:
    """The key and the case of each reply that has a text, and whose conversation a category."""
    type_of = run.manifest.data.taxonomy.type_of
    categories = {gold.id: sorted(set(map(type_of, gold.labels or ()))) for gold in run.gold}
    rubric.require(name for names in categories.values() for name in names)
    keys, cases = [], Spool[Case]()
    for response in run.responses:
        if response.characters and categories[response.id]:
            reply = visible_text(texts.replies.get(response.key, Reply(stop=Stop.ERROR)))
            if not reply or response.id not in texts.conversations:
                raise InputError(
                    f"{run.manifest.id} no longer holds the text of {response.key}. Remove the "
                    "run's folder and run its command again."
                )
            row = rubric.describe(categories[response.id])
            conversation = texts.conversations[response.id]
            if texts.chats and response.id not in texts.chats:
                # Among chats, a post that looks like one must not be read as one.
                conversation = render_chat([Turn("user", conversation)])
            keys.append(response.key)
            cases.append(Case(row, conversation, reply, response.repeat))
    if not cases:
        raise InputError(f"{run.manifest.id} has no reply with any text, so none can be graded.")
    return keys, cases


def with_verdicts(
    run: ReplyRun,
    keys: Sequence[str],
    by_judge: Sequence[tuple[Sequence[Verdict], Sequence[Reply]]],
) -> tuple[list[Response], Mapping[str, Reply]]:
    """The run's rows with these verdicts in place of any others, and the judges' raw answers.

    Each judge's verdicts and replies line up with `keys`.
    """
    responses = {response.key: response for response in run.responses}
    verdicts: dict[str, list[Verdict]] = {key: [] for key in responses}
    raw_keys = []
    for judge, (given, _) in enumerate(by_judge):
        for key, verdict in zip(keys, given, strict=True):
            verdicts[key].append(shared_verdict(**dict(verdict) | {"judge": judge}))
            raw_keys.append(responses[key].key_of(verdicts[key][-1]))
    raw = Lazy(lambda at: by_judge[at // len(keys)][1][at % len(keys)], range(len(raw_keys)))
    rows = [
        compact(response.model_copy(update={"verdicts": tuple(verdicts[key])}))
        for key, response in responses.items()
    ]
    return rows, Keyed(raw_keys, raw)
