"""The by-turn task, as generic code sees it."""

from crisisbench.core.turns import TurnRun, TurnScores
from crisisbench.scoring.turns import score_turns
from crisisbench.tasks.by_turn import scorer
from crisisbench.tasks.by_turn.details import details
from crisisbench.tasks.by_turn.notices import notices
from crisisbench.tasks.protocol import Task, Terms

BY_TURN = Task[TurnRun](
    name="by-turn",
    contents="alerts after each turn",
    command="eval --by-turn",
    run_type=TurnRun,
    notices=notices,
    details=details,
    scores_type=TurnScores,
    metrics=scorer.metrics,
    score=score_turns,
    compare=scorer.compare,
    attempts=scorer.attempts,
    terms=Terms(example="chat", non_answers_heading="Turns with no answer", asked=", by turn"),
    takes_views=True,
)
