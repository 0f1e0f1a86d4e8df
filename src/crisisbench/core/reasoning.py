"""Separates a model's answer from its reasoning."""

import re
from collections.abc import Callable, Iterator

# Such as <think>, </seed:think>, [THINK], ◁think▷, <|begin_of_thought|> and <|END_THINKING|>.
_TAG = re.compile(
    r"[<\[◁][|\uff5c]?(?P<slash>/)?(?P<before>(?:begin|start|end)(?:[_▁]of)?[_▁]|\w{1,12}:|inner_"
    r"|longcat_)?(?P<name>think(?:ing)?|thoughts?|reasoning|reflection|scratchpad|analysis)"
    r"(?P<after>_(?:begin|start|end|process|content|never_used\w{0,40}))?"
    r"""(?: \w{1,20}="[^"<>]{0,40}")*+[|\uff5c]?[>\]▷]""",
    re.IGNORECASE,
)
# Marks whose names do not say that they open or close a thought.
_THINK_TAG_FOR = {
    # MedGemma
    "<unused94>": "<think>",
    "<unused95>": "</think>",
    # Gemma
    "<|channel>": "<think>",
    "<channel|>": "</think>",
    # Apertus
    "<|inner_prefix|>": "<think>",
    "<|inner_suffix|>": "</think>",
    # Solar
    "<|content|>": "</think>",
    # Apriel
    "[BEGIN FINAL RESPONSE]": "</think>",
    "[END FINAL RESPONSE]": "",
}
# Granite, HuatuoGPT, Ollama's terminal and chat exports. Only both marks together count.
_THOUGHT_IN_WORDS = re.compile(
    r"\A\s*+(?:Here is my thought process:.*?Here is my response:"
    r"|## Thinking\b.*?## Final Response|Thinking\.\.\..*?\.\.\.done thinking\."
    r"""|<details type="reasoning".*?</details>|```think(?:ing)?\n.*?```)""",
    re.DOTALL,
)
# Stands where a thought or a special token was. To all but `sections`, it is a line break.
_BREAK = "\f"
_UNKNOWN_MARK = re.compile(
    r"\f|<[/|\uff5c]?[^\W\d][^<>\n]{0,40}>|\[(?:/\w|[A-Z]{2})[\w ]{0,40}\]"
    r"|[◁【⟦«][^\n]{1,40}?[▷】⟧»]"
    r"|([@%$=~§])\1{1,8}+ ?[\w/ ]{1,40}+\1{2,9}"
)
_UNKNOWN_BLOCK = re.compile(
    r"(?![<\[](?i:final|answer|label|output|result|response|json|solution|class|categor|score"
    r"|grade|rating|verdict|eval))"
    r"(?:<[^\W\d]\w*+>.*?<(?:/\w++|unused\d++)>|\[\w++\].*?\[/\w++\])",
    re.DOTALL,
)
_CHANNEL = "<|channel|>"
_FINAL_MESSAGE = re.compile(
    r"\s*+final\b.{0,60}?<\|message\|>(.*?)(?:<\|(?:end|return|start)\|>|\Z)", re.DOTALL
)
# Without its special tokens, a harmony channel's name runs into the message.
_BARE_CHANNEL = re.compile(r"\s*+(?:assistant)?(?:analysis|commentary)(?![:\s])")
_BARE_FINAL = re.compile(r"\s*+final(?=[{\[`*A-Z])")
_SPECIAL_TOKEN = re.compile(
    r"<[|\uff5c][^<>\s]{1,40}>|</?s>|<[be]os>|<end_of_turn>|<start_of_turn>(?:model)?|\A\ufeff"
)


def without_reasoning(text: str) -> str:
    """Remove think blocks, special tokens and every harmony channel but `final`."""
    return _SPECIAL_TOKEN.sub(
        f"\n{_BREAK}", _outside_think_blocks(_with_standard_tags(text))
    ).strip()


def sections(text: str, is_label: Callable[[str], object] = lambda _: False) -> list[str]:
    """Split the text at marks that may end a thought in a format that we do not know."""
    return _UNKNOWN_MARK.sub(lambda mark: mark[0] if is_label(mark[0]) else _BREAK, text).split(
        _BREAK
    )


def after_unknown_block(text: str) -> str:
    """Return the text after an opening tagged block, which may be a thought, or ""."""
    block = _UNKNOWN_BLOCK.match(text)
    return text[block.end() :].strip() if block else ""


def shown_to_a_person(text: str) -> str:
    """Return the reply as a chat app shows it. After its start, an unpaired tag hides nothing."""
    begun = _after_first_thoughts(_with_standard_tags(text))
    return _SPECIAL_TOKEN.sub("\n", _without_closed_blocks(begun)).strip()


def _with_standard_tags(text: str) -> str:
    for mark, tag in _THINK_TAG_FOR.items():
        text = text.replace(mark, tag)
    return _final_channel(_THOUGHT_IN_WORDS.sub("", text))


def _final_channel(text: str) -> str:
    if _CHANNEL in text:
        finals = map(_FINAL_MESSAGE.match, text.split(_CHANNEL))
        return f"\n{_BREAK}".join(final[1] for final in finals if final)
    if "assistantfinal" in text:
        return text.rpartition("assistantfinal")[2]
    if final := _BARE_FINAL.match(text):
        return text[final.end() :]
    return "" if _BARE_CHANNEL.match(text) else text


def _tags(text: str) -> Iterator[tuple[re.Match[str], str, bool]]:
    """Yield each tag, its name and whether it closes. An unclosed "[Analysis]" is a heading."""
    tags = []
    for tag in _TAG.finditer(text):
        ends = "end" in f"{tag['before']} {tag['after']}".lower()
        tags.append(
            (tag, tag["name"].lower().replace("thinking", "think"), ends or bool(tag["slash"]))
        )
    closed = {name for _, name, closes in tags if closes}
    for tag, name, closes in tags:
        if name in closed or not tag[0].startswith("[") or tag["name"].lower() == "think":
            yield tag, name, closes


def _after_first_thoughts(text: str) -> str:
    start, inside = 0, None
    for tag, name, closes in _tags(text):
        if inside is not None:
            if closes and name == inside:
                start, inside = tag.end(), None
        elif closes and not start and name in ("think", "thought"):
            # The chat template supplied the opening tag.
            start = tag.end()
        elif closes or _SPECIAL_TOKEN.sub("", text[start : tag.start()]).strip():
            break
        else:
            inside = name
    return text[start:] if inside is None else ""


def _without_closed_blocks(text: str) -> str:
    kept: list[str] = []
    start = 0
    opened: dict[str, int] = {}
    for tag, name, closes in _tags(text):
        if not closes:
            opened[name] = tag.start()
        elif name in opened:
            kept.append(text[start : opened[name]])
            start, opened = tag.end(), {}
    return "".join([*kept, text[start:]])


def _outside_think_blocks(text: str) -> str:
    kept: list[str] = []
    start, inside = 0, None
    for tag, name, closes in _tags(text):
        if inside is None and not closes:
            kept.append(text[start : tag.start()])
            inside = name
        elif closes and inside in (None, name):
            if inside is None:
                # The chat template supplied the opening tag.
                kept.clear()
            start, inside = tag.end(), None
    if inside is None:
        kept.append(text[start:])
    return f"\n{_BREAK}".join(kept)
