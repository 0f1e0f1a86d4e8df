"""What a reply answers: a conversation up to the user's last turn."""

from collections.abc import Mapping, Sequence

from crisisbench.core.chat import OPENING, Reply
from crisisbench.core.examples import Example
from crisisbench.core.runs import Texts
from crisisbench.core.sequences import Keyed, Lazy


def history_of(example: Example) -> Example:
    """The new reply takes the place of whatever the assistant said last."""
    if not example.speakers:
        return example
    end = len(example.speakers) - example.speakers[::-1].index("user")
    return example.model_copy(
        update={"turns": example.turns[:end], "speakers": example.speakers[:end]}
    )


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
