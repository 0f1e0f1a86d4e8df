"""Turns messages into tokens and back. Both engines get these tokens, so counts are exact."""

import re
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from typing import Any

from pydantic import JsonValue

from crisisbench.core.chat import Message
from crisisbench.core.errors import InputError
from crisisbench.models.local.checkpoints import Checkpoint, explain_failures, summarise

# Some templates write today's date into the prompt, which would change the replies every day.
_FIXED_DATE = date(2025, 1, 1)
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_OPEN_THINK_BLOCK = re.compile(r"(<(?:\w+:)?think(?:ing)?>|\[THINK\])\s*\Z")
# In the harmony format of gpt-oss, the prompt ends before the reply has named its channel.
_HARMONY_TURN, _FINAL_CHANNEL = "<|start|>assistant", "<|channel|>final<|message|>"
_ZERO_WIDTH_SPACE = "\u200b"
_PROBE = (Message(role="system", content="probe-rules"), Message(role="user", content="probe-post"))


class ChatTemplate:
    def __init__(
        self, model: Checkpoint, arguments: Mapping[str, JsonValue], *, trust_remote_code: bool
    ) -> None:
        self._name = model.name
        self.tokenizer = _load_tokenizer(model, trust_remote_code)
        if not self.tokenizer.chat_template:
            raise InputError(
                f"{model.name} has no chat template, so it cannot be given instructions. "
                "Choose its instruct or chat variant."
            )
        source = self.tokenizer.get_chat_template()
        for name in arguments:
            if not re.search(rf"\b{re.escape(name)}\b", source):
                raise InputError(
                    f"The chat template of {model.name} has no setting {name!r}, so --template-arg "
                    "would change nothing. Leave it out, or check the model card for the setting's "
                    "name."
                )
        source, dated = _TODAY.subn(lambda call: repr(_FIXED_DATE.strftime(call[2])), source)
        self.date = _FIXED_DATE.isoformat() if dated else None
        self._arguments = {**arguments, "chat_template": source}
        self._control_text = _control_text(self.tokenizer)
        # Some templates, such as Llama Guard 4's, silently drop text that is not a list of parts.
        post = _PROBE[1]
        self._in_parts = not self._keeps([post], False) and self._keeps([post], True)
        self.has_system_role = self._keeps(_PROBE, self._in_parts)
        prompt = self._prompt(_PROBE)
        # The tokens that must come between the prompt and an answer that starts at once.
        self.answer_header = self._tokens(_FINAL_CHANNEL) if prompt.endswith(_HARMONY_TURN) else []
        opened = _OPEN_THINK_BLOCK.search(prompt)
        self.opened_block = opened.group() if opened else ""

    def encode(self, messages: Sequence[Message]) -> list[int]:
        return self._tokens(self._prompt(messages))

    def _tokens(self, text: str) -> list[int]:
        # The template writes its own start token, if the model has one.
        return list(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def decode(self, tokens: Sequence[int], *, without: Collection[int]) -> str:
        """Decode a reply. Special tokens stay, since the parser needs them to find reasoning."""
        hidden = {*without, self.tokenizer.pad_token_id}
        return str(
            self.tokenizer.decode(
                [token for token in tokens if token not in hidden],
                skip_special_tokens=False,
                clean_up_tokenization_spaces=False,
            )
        )

    def _prompt(self, messages: Sequence[Message]) -> str:
        kept = messages if self.has_system_role else _fold_system(messages)
        return self._render(kept, self._in_parts)

    def _render(self, messages: Sequence[Message], in_parts: bool) -> str:
        def content(text: str) -> object:
            return [{"type": "text", "text": text}] if in_parts else text

        turns = [
            {"role": turn.role, "content": content(self._defuse(turn.content))} for turn in messages
        ]
        try:
            return str(
                self.tokenizer.apply_chat_template(
                    turns, tokenize=False, add_generation_prompt=True, **self._arguments
                )
            )
        except Exception as error:
            raise InputError(
                f"The chat template of {self._name} failed: {summarise(error)}"
            ) from error

    def _defuse(self, text: str) -> str:
        """Split text such as `<|im_end|>` invisibly, so that a post cannot end its own turn."""
        if self._control_text is None:
            return text
        return self._control_text.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)

    def _keeps(self, messages: Sequence[Message], in_parts: bool) -> bool:
        """Return whether the template keeps the first message, and neither raises nor drops it."""
        try:
            return messages[0].content in self._render(messages, in_parts)
        except InputError:
            return False


def _load_tokenizer(model: Checkpoint, trust_remote_code: bool) -> Any:
    with explain_failures(f"Cannot load the tokenizer of {model.name}"):
        from transformers import AutoTokenizer

        # vLLM installs mistral-common, whose tokenizer for a `tekken.json` has no chat template.
        return AutoTokenizer.from_pretrained(
            str(model.folder), trust_remote_code=trust_remote_code, mistral_format=False
        )


def _control_text(tokenizer: Any) -> re.Pattern[str] | None:
    """Match the first character of each control token, including those not marked special."""
    tokens = [
        re.escape(token.content)
        for token in tokenizer.added_tokens_decoder.values()
        if len(token.content.strip()) > 1 and (token.special or token.content[0] in "<[")
    ]
    return re.compile(f"(?={'|'.join(tokens)}).", re.DOTALL) if tokens else None


def _fold_system(messages: Sequence[Message]) -> Sequence[Message]:
    if len(messages) < 2 or messages[0].role != "system":
        return messages
    system, first, *rest = messages
    return [Message(role=first.role, content=f"{system.content}\n\n{first.content}"), *rest]
