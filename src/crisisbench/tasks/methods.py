"""The end of every task's paragraph of methods."""

from collections.abc import Sequence

from crisisbench.core.manifest import Manifest
from crisisbench.core.notices import Notice, facts_of
from crisisbench.tasks.words import redact_locations


def methods_text(
    sentences: Sequence[str], notices: Sequence[Notice], manifest: Manifest, citation: str
) -> str:
    """The sentences, then the run's notices and signature, and the citation as note [1]."""
    departures = facts_of(notices, "departure")
    whole = [
        *sentences,
        *(["Departures from the protocol:", *departures] if departures else []),
        *facts_of(notices, "note"),
        *facts_of(notices, "warning"),
        f"Signature: {manifest.signature}",
    ]
    return " ".join(map(redact_locations, whole)) + (f"\n\n[1] {citation}" if citation else "")
