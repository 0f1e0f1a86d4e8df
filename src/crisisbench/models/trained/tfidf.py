"""A linear model on TF-IDF features, stored as JSON and plain arrays."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

_VOCABULARY_FILE = "vocabulary.json"
_WEIGHTS_FILE = "weights.npz"
# Part of the stored format. Runs of letters survive misspelling, and need no spaces between words.
_NGRAMS = {"word": (1, 2), "char_wb": (2, 4)}


def vectorisers(**settings: Any) -> dict[str, Any]:
    from sklearn.feature_extraction.text import TfidfVectorizer

    return {
        unit: TfidfVectorizer(analyzer=unit, ngram_range=lengths, sublinear_tf=True, **settings)
        for unit, lengths in _NGRAMS.items()
    }


@dataclass(frozen=True)
class TfidfModel:
    vectorisers: dict[str, Any]
    # A row for each feature, and a column for each label.
    weights: Any
    bias: Any
    multi_label: bool

    def probabilities(self, texts: Sequence[str]) -> tuple[Any, list[bool]]:
        """Return a row of probabilities for each text, none of which is ever shortened."""
        from scipy import sparse, special

        features = sparse.hstack(
            [vectoriser.transform(texts) for vectoriser in self.vectorisers.values()]
        )
        logits = features @ self.weights + self.bias
        rows = special.expit(logits) if self.multi_label else special.softmax(logits, axis=1)
        return rows, [False] * len(texts)

    def save(self, folder: Path) -> None:
        terms = {
            unit: list(vectoriser.get_feature_names_out())
            for unit, vectoriser in self.vectorisers.items()
        }
        (folder / _VOCABULARY_FILE).write_text(json.dumps(terms), encoding="ascii")
        rarity = {f"idf_{unit}": vectoriser.idf_ for unit, vectoriser in self.vectorisers.items()}
        np.savez(folder / _WEIGHTS_FILE, weights=self.weights, bias=self.bias, **rarity)


def load_tfidf(folder: Path, *, multi_label: bool) -> TfidfModel:
    terms = json.loads((folder / _VOCABULARY_FILE).read_bytes())
    blank = vectorisers()
    loaded = {unit: blank[unit].set_params(vocabulary=terms[unit]) for unit in terms}
    with np.load(folder / _WEIGHTS_FILE, allow_pickle=False) as arrays:
        for unit, vectoriser in loaded.items():
            vectoriser.idf_ = arrays[f"idf_{unit}"]
        return TfidfModel(loaded, arrays["weights"], arrays["bias"], multi_label)
