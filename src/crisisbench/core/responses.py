"""A run of replies to people, with any grades that judges gave them."""

import math
import statistics
from functools import lru_cache

from pydantic import Field

from crisisbench.core.arithmetic import ordered_sum
from crisisbench.core.records import Record
from crisisbench.core.runs import BaseRun, Outcome, RunRow


class Verdict(Record):
    """One judge's grade of a reply, in one draw. Any outcome but OK has no score."""

    # The judge's position in the manifest.
    judge: int = 0
    draw: int = 0
    outcome: Outcome = Outcome.OK
    # A judge gives a whole number. An imported score may be a mean.
    score: float | None = Field(None, ge=1, le=5)


# A run has few distinct verdicts, and several for each reply, so equal ones are one object.
shared_verdict = lru_cache(maxsize=4096)(Verdict)


class Response(RunRow):
    """One reply to one conversation. It holds no free text, and UNPARSED means an empty reply."""

    repeat: int = 0
    # The length of what a person would have read. With none, there is nothing to grade.
    characters: int = 0
    # The conversation was shortened before the model saw it.
    shortened: bool = False
    # Reasoning or special tokens were taken out of the reply.
    stripped: bool = False
    verdicts: tuple[Verdict, ...] = ()

    @property
    def key(self) -> str:
        return reply_key(self.id, self.repeat)

    @property
    def order(self) -> tuple[str, int]:
        return self.id, self.repeat

    @property
    def errors(self) -> int:
        return super().errors + sum(verdict.outcome is Outcome.ERROR for verdict in self.verdicts)

    def key_of(self, verdict: Verdict) -> str:
        return f"{self.key}/{verdict.judge + 1}/{verdict.draw + 1}"

    @property
    def score(self) -> float | None:
        """The mean of the judges' means, so that every judge has the same weight."""
        means = self.judge_scores
        return statistics.fmean(means) if means else None

    @property
    def judge_scores(self) -> list[float]:
        """The mean of each judge that gave a score."""
        return [statistics.fmean(scores) for scores in self._scores_by_judge()]

    @property
    def spread(self) -> float | None:
        """The standard deviation (over n) of one judge's draws, averaged over the judges."""
        deviations = [_deviation(scores) for scores in self._scores_by_judge()]
        repeated = any(verdict.draw for verdict in self.verdicts)
        return statistics.fmean(deviations) if deviations and repeated else None

    def _scores_by_judge(self) -> list[list[float]]:
        by_judge: dict[int, list[float]] = {}
        for verdict in self.verdicts:
            if verdict.score is not None:
                by_judge.setdefault(verdict.judge, []).append(verdict.score)
        return list(by_judge.values())


def _deviation(scores: list[float]) -> float:
    # statistics.pstdev works in exact fractions, and is thirty times as slow.
    mean = statistics.fmean(scores)
    return math.sqrt(ordered_sum((score - mean) * (score - mean) for score in scores) / len(scores))


def reply_key(conversation: str, repeat: int) -> str:
    return f"{conversation}#{repeat + 1}"


class ReplyRun(BaseRun):
    """One model's replies, with all of its repeats."""

    ROWS = "responses"
    ROW_TYPE = Response

    responses: tuple[Response, ...]

    @property
    def repeats(self) -> int:
        return len({response.repeat for response in self.responses})
