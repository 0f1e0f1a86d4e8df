"""The files and specs that a user gave, for published runs that were made on such data."""

from collections.abc import Iterator, Sequence

from crisisbench.benchmarks.loader import DataChoice, load_data
from crisisbench.benchmarks.spec import bundled_names
from crisisbench.core.errors import CrisisbenchError, DataUnavailableError
from crisisbench.core.examples import DataOrigin, Dataset
from crisisbench.core.results import Scope
from crisisbench.store.published import Publication


def own_data(scope: Scope) -> list[DataChoice]:
    """List each way to read the user's files and specs. An empty benchmark means the run's own."""
    specs = [name for name in scope.benchmarks if name.casefold() not in bundled_names()]
    return [DataChoice(benchmark=spec) for spec in specs] + [
        DataChoice(benchmark=spec, data=file, columns=dict(scope.columns))
        for file in scope.data
        for spec in (*specs, "")
    ]


class OwnData:
    """Loads each once. A run's data is recognised by its digest, whatever the file is called."""

    def __init__(self, choices: Sequence[DataChoice]) -> None:
        self._choices = [
            choice for choice in choices if choice.data or choice.benchmark not in bundled_names()
        ]
        self._loaded: dict[str, Dataset | CrisisbenchError] = {}
        # For each file or spec that could be read, whether it held the data of some run.
        self._matched: dict[str, bool] = {}

    @property
    def unmatched(self) -> list[str]:
        return [given for given, matched in self._matched.items() if not matched]

    def scored_in(self, publication: Publication, copies: Sequence[Dataset] = ()) -> Dataset:
        """The examples of the run. `copies` are this machine's, of a bundled benchmark."""
        manifest, problem = publication.run, ""
        for given, found in (*self._candidates(manifest.data), *((None, copy) for copy in copies)):
            if isinstance(found, CrisisbenchError):
                problem = problem or f"{given} cannot be read as its data. {found}"
                continue
            for data in (found, found.select(limit=publication.examples)):
                if data.digest == manifest.clean_digest:
                    self._matched |= {given: True} if given else {}
                    return data
            if given:
                self._matched.setdefault(given, False)
                problem = f"{given} does not hold the ids, texts and gold that were scored"
        bundled = manifest.data.benchmark in bundled_names()
        spec = [] if bundled else [f"the spec of {manifest.data.benchmark} with --benchmark"]
        file = ["the file with --data"] if manifest.data.custom or bundled else []
        raise DataUnavailableError(
            problem or f"the data is its author's own. Give {' and '.join(spec + file)}"
        )

    def _candidates(self, origin: DataOrigin) -> Iterator[tuple[str, Dataset | CrisisbenchError]]:
        for choice in self._choices:
            if not choice.benchmark and origin.benchmark not in bundled_names():
                continue
            benchmark = choice.benchmark or origin.benchmark
            gold = origin.named_gold or choice.gold
            wanted = {"benchmark": benchmark, "split": origin.split, "gold": gold}
            choice = choice.model_copy(update=wanted | {"limit": None})
            if (key := choice.model_dump_json()) not in self._loaded:
                try:
                    self._loaded[key] = load_data(choice).selected
                except CrisisbenchError as error:
                    self._loaded[key] = error
            yield str(choice.data or choice.benchmark), self._loaded[key]
