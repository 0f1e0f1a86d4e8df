"""The by-turn task, as generic code sees it."""

from crisisbench.core.turns import TurnRun
from crisisbench.tasks.by_turn import reporter, scorer
from crisisbench.tasks.by_turn.details import details
from crisisbench.tasks.by_turn.notices import notices
from crisisbench.tasks.protocol import Task

BY_TURN = Task[TurnRun](
    name="by-turn",
    contents="alerts after each turn",
    command="eval --by-turn",
    run_type=TurnRun,
    notices=notices,
    details=details,
    scorer=scorer,
    reporter=reporter,
    takes_views=True,
)
