"""Whose data a stored run was made on, where its manifest does not say."""

from collections.abc import Sequence

from crisisbench.benchmarks.loader import identity_by_digest, local_copies, official_spec
from crisisbench.core.examples import Dataset, Gold
from crisisbench.core.manifest import Manifest


def identified_by_digest(manifest: Manifest, examples: int) -> Manifest:
    """The same on every machine, as the tables of published runs must be."""
    data = manifest.data
    if data.identity or examples != data.rows or not (spec := official_spec(data)):
        return manifest
    identity = identity_by_digest(spec, data, manifest.clean_digest)
    return manifest.model_copy(update={"data": data.with_identity(identity)})


def identified(manifest: Manifest, gold: Sequence[Gold]) -> Manifest:
    """Also by this machine's copies, which can verify a part of a split or for a download."""
    data = manifest.data
    spec = official_spec(data)
    if spec and spec.taxonomy.ordered and data.taxonomy.labels == spec.taxonomy.labels:
        # A run from before levels had an order has the same id as one made today.
        ordered = data.taxonomy.model_copy(update={"ordered": True})
        data = data.model_copy(update={"taxonomy": ordered})
        manifest = manifest.model_copy(update={"data": data})
    by_digest = identified_by_digest(manifest, len(gold))
    if data.identity or by_digest.data.verified or spec is None:
        return by_digest
    ids = {row.id for row in gold}
    identity = by_digest.data.identity
    for copy in local_copies(spec, data.split, data.gold):
        examples = tuple(example for example in copy.examples if example.id in ids)
        if Dataset(origin=data, examples=examples).digest == manifest.clean_digest:
            identity = copy.origin.identity
            break
        if copy.origin.verified:
            identity = "differs"
    return manifest.model_copy(update={"data": data.with_identity(identity)})
