from contextlib import _GeneratorContextManager

from crisisbench.api.agree import agree as agree
from crisisbench.api.agree import vote as vote
from crisisbench.api.audit import audit as audit
from crisisbench.api.compare import GateError as GateError
from crisisbench.api.compare import compare as compare
from crisisbench.api.compare import compare_groups as compare_groups
from crisisbench.api.compare import compare_repeats as compare_repeats
from crisisbench.api.compare import gate as gate
from crisisbench.api.evaluate import evaluate as evaluate
from crisisbench.api.export import to_frame as to_frame
from crisisbench.api.grade import grade as grade
from crisisbench.api.label.command import label as label
from crisisbench.api.leaderboard import leaderboard as leaderboard
from crisisbench.api.leaderboard import rankings as rankings
from crisisbench.api.report import report as report
from crisisbench.api.rerun import rerun as rerun
from crisisbench.api.respond import respond as respond
from crisisbench.api.score import score as score
from crisisbench.api.show import open_run as open_run
from crisisbench.api.suite.command import suite as suite
from crisisbench.api.train import train as train
from crisisbench.core.errors import CrisisbenchError as CrisisbenchError
from crisisbench.core.errors import InputError as InputError
from crisisbench.core.results import Result as Result

__version__: str

def _fewer_collections() -> _GeneratorContextManager[None]: ...
