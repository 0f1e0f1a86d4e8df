"""Runs transformer encoders, trained here or elsewhere. Importing this module imports torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file, save_file

from crisisbench.core.errors import InputError

BATCH_SIZE = 16
_HEAD_FILE = "head.safetensors"
# Few distinct shapes keep the kernels' caches warm.
_ROUNDED_TO = 8


def encode_texts(
    tokenizer: Any, texts: Sequence[str], max_length: int
) -> tuple[list[list[int]], list[bool]]:
    """Return each text's tokens, and whether it lost its middle to fit `max_length`."""
    whole = tokenizer(list(texts), split_special_tokens=True, verbose=False)["input_ids"]
    start, end = max_length - max_length // 2, max_length // 2
    kept = [ids[:start] + ids[-end:] if len(ids) > max_length else ids for ids in whole]
    return kept, [len(ids) > max_length for ids in whole]


def batches_by_length(tokens: Sequence[list[int]], size: int) -> list[list[int]]:
    """Group the texts' positions into batches of similar length, which need little padding."""
    order = sorted(range(len(tokens)), key=lambda row: len(tokens[row]))
    return [order[start : start + size] for start in range(0, len(order), size)]


class Network(torch.nn.Module):  # type: ignore[misc]
    """An encoder with a linear head on the mean of its tokens, as sentence encoders are trained."""

    def __init__(self, encoder: Any, labels: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = torch.nn.Linear(encoder.config.hidden_size, labels)

    def forward(self, input_ids: Any, attention_mask: Any) -> Any:
        states = self.encoder(input_ids=input_ids, attention_mask=attention_mask)[0].float()
        mask = attention_mask[..., None]
        return self.head((states * mask).sum(1) / mask.sum(1))


@dataclass(frozen=True)
class EncoderModel:
    network: Network
    tokenizer: Any
    max_length: int
    multi_label: bool
    batch_size: int = BATCH_SIZE

    def pad(self, rows: Sequence[list[int]]) -> dict[str, Any]:
        width = max(map(len, rows))
        width = min(width + -width % _ROUNDED_TO, self.max_length)
        filler = [self.tokenizer.pad_token_id or 0]
        return {
            "input_ids": torch.tensor([row + filler * (width - len(row)) for row in rows]),
            "attention_mask": torch.tensor(
                [[1] * len(row) + [0] * (width - len(row)) for row in rows]
            ),
        }

    def activate(self, logits: Any) -> Any:
        return logits.sigmoid() if self.multi_label else logits.softmax(-1)

    def probabilities(self, texts: Sequence[str]) -> tuple[Any, list[bool]]:
        tokens, shortened = encode_texts(self.tokenizer, texts, self.max_length)
        head = self.network.head
        logits = torch.empty(len(tokens), head.out_features)
        with torch.no_grad():
            for rows in batches_by_length(tokens, self.batch_size):
                batch = self.pad([tokens[row] for row in rows])
                placed = {name: tensor.to(head.weight.device) for name, tensor in batch.items()}
                logits[rows] = self.network(**placed).cpu()
        return self.activate(logits).numpy(), shortened

    def save(self, folder: Path) -> None:
        self.network.encoder.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)
        save_file(self.network.head.state_dict(), folder / _HEAD_FILE)


def load_base(folder: str, name: str, labels: int, **loading: Any) -> tuple[Network, Any]:
    """Load an encoder with a new head, and its tokenizer."""
    logging = transformers.logging
    verbosity = logging.get_verbosity()
    # It would list the weights of the checkpoint's own head, which are rightly unused.
    logging.set_verbosity_error()
    try:
        encoder, report = transformers.AutoModel.from_pretrained(
            folder, trust_remote_code=False, output_loading_info=True, **loading
        )
    finally:
        logging.set_verbosity(verbosity)
    if missing := [key for key in report["missing_keys"] if "pooler" not in key]:
        raise InputError(f"{name} lacks some of an encoder's weights, such as {min(missing)}.")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    return Network(encoder, labels), tokenizer


def load_trained(folder: Path, labels: int, dtype: str) -> tuple[Network, Any]:
    network, tokenizer = load_base(
        str(folder), str(folder), labels, dtype=dtype, use_safetensors=True
    )
    network.head.load_state_dict(load_file(folder / _HEAD_FILE))
    device = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else "cpu"
    return network.to(device).eval(), tokenizer
