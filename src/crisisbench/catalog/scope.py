"""What a command was told about its runs, besides their names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from crisisbench.benchmarks.loader import DataChoice
from crisisbench.benchmarks.spec import BenchmarkSpec, bundled_names, load_spec
from crisisbench.core.manifest import Manifest


@dataclass(frozen=True)
class Scope:
    # Bundled names, or the user's own specs, by path or by the name that their runs show.
    benchmarks: tuple[str, ...] = ()
    split: str | None = None
    gold: str | None = None
    # The user's own files, which hold the gold that a published run leaves out.
    data: tuple[Path, ...] = ()
    columns: Mapping[str, str] = field(default_factory=dict)
    results: Path | None = None
    # If False, a name that fits no run of these benchmarks can still mean another.
    strict: bool = True

    @cached_property
    def _specs(self) -> dict[str, BenchmarkSpec]:
        loadable = (
            name
            for name in self.benchmarks
            if name.casefold() in bundled_names() or Path(name).suffix or Path(name).is_file()
        )
        return {spec.name: spec for spec in map(load_spec, loadable)}

    def admits(self, manifest: Manifest) -> bool:
        data = manifest.data
        if self.benchmarks and data.benchmark not in (*self._specs, *self.benchmarks):
            return False
        return self.gold in (None, data.gold) and self._is_split(manifest)

    def _is_split(self, manifest: Manifest) -> bool:
        data = manifest.data
        if self.split is None or self.split == data.split:
            return True
        bundled = data.benchmark in bundled_names()
        spec = self._specs.get(data.benchmark) or (load_spec(data.benchmark) if bundled else None)
        split = spec.splits.get(data.split) if spec else None
        return split is not None and self.split in split.aliases

    @property
    def own_data(self) -> list[DataChoice]:
        """Each way to read the files and specs. An empty benchmark stands for the run's own."""
        specs = [name for name in self.benchmarks if name.casefold() not in bundled_names()]
        return [DataChoice(benchmark=spec) for spec in specs] + [
            DataChoice(benchmark=spec, data=file, columns=dict(self.columns))
            for file in self.data
            for spec in (*specs, "")
        ]


ANYWHERE = Scope()


class Reference(str):
    """A RUN that takes its command's scope along, through code that only passes it on."""

    scope = ANYWHERE


def scoped(reference: str, scope: Scope) -> str:
    if scope == ANYWHERE:
        return reference
    within = Reference(reference)
    within.scope = scope
    return within


def scope_of(reference: str) -> Scope:
    return reference.scope if isinstance(reference, Reference) else ANYWHERE
