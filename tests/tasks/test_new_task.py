"""A new kind of task needs only its own code and one entry in the registry."""

from dataclasses import dataclass, replace

import pytest

from crisisbench.api.execute import RunPlan, execute
from crisisbench.api.jobs import Job
from crisisbench.api.prepare import prepare
from crisisbench.benchmarks.loader import DataChoice, load_data
from crisisbench.catalog.resolve import resolve
from crisisbench.core.chat import Decoding, Message, Request
from crisisbench.core.details import Details
from crisisbench.core.manifest import Method
from crisisbench.core.notices import warning
from crisisbench.core.runs import BaseRun, Outcome, Run, RunRow, Texts
from crisisbench.core.scores import BaseScores, Bootstrap, Estimate, Metric, Metrics, Role
from crisisbench.models.choice import ModelOptions
from crisisbench.models.registry import choose_model
from crisisbench.reporting.html.leaderboard import leaderboard_page
from crisisbench.reporting.leaderboard import ranking_object
from crisisbench.reporting.previews import Subject
from crisisbench.results.models import group_repeats
from crisisbench.results.ranking import rank
from crisisbench.scoring.counting import Share
from crisisbench.scoring.intervals import share_interval
from crisisbench.scoring.pairing import Paired, PairedComparison
from crisisbench.store.assembly import assemble_run
from crisisbench.store.runs import save_run
from crisisbench.tasks.classify.task import CLASSIFY
from crisisbench.tasks.protocol import Task, Terms
from crisisbench.tasks.registry import TASKS


class Urgency(RunRow):
    hours: int | None = None


class UrgencyScores(BaseScores):
    prompt: int
    n: int

    def estimate(self, metric):
        share = self.prompt / self.n
        return Estimate(value=share, interval=share_interval(share, self.n))

    non_answers = property(lambda self: 0)
    asked = property(lambda self: self.n)
    bootstrap = property(lambda self: Bootstrap())


class UrgencyRun(BaseRun):
    ROWS = "urgencies"
    ROW_TYPE = Urgency
    SCORES_TYPE = UrgencyScores

    urgencies: tuple[Urgency, ...]


class UrgencyPrompter:
    def request(self, example, *, repeat=0, budget=None):
        return Request(messages=(Message(role="user", content=example.text),)), False

    def read(self, example, reply, *, repeat=0, shortened=False):
        if reply.text.isdecimal():
            return Urgency(id=example.id, hours=int(reply.text))
        return Urgency(id=example.id, outcome=Outcome.UNPARSED)

    def sample(self, *, show_shots=False):
        return (Message(role="user", content="(the post)"),)


def urgency_details(result, request):
    hours = sum(row.hours for row in result.run.urgencies)
    replies = {"replies": len(request.texts().replies)} if request.texts else {}
    return Details([f"Hours in all: {hours}"], {"hours": hours, **replies})


URGENCY = Task(
    name="urgency",
    run_type=UrgencyRun,
    terms=Terms("hours to act", "urgency"),
    notices=lambda run: [warning("invented", "No clinician set these hours.")],
    details=urgency_details,
)


@dataclass
class UrgencyConfig:
    url: str
    subject = Subject("compatible:open", "probes", "test")

    def choices(self):
        return [choose_model(self.subject.model, Decoding(), ModelOptions(base_url=self.url))]

    def plan(self, limits):
        data = load_data(DataChoice(benchmark="probes", limit=3)).selected
        model = prepare(self.choices()[0], data)

        def assemble(by_job):
            texts = Texts(replies=by_job[0].replies_by_key)
            return made(UrgencyRun, "urgency", "hours", data, by_job[0].rows, texts), texts

        items = [(example, 0) for example in data.examples]
        return [RunPlan(self.subject, [Job("hours", model, UrgencyPrompter(), items)], assemble)]


def made(run_type, task, name, data, rows, texts):
    return assemble_run(
        run_type,
        task=task,
        name=name,
        data=data.origin,
        data_digest=data.digest,
        gold=data.gold,
        rows=rows,
        texts=texts,
        method=Method(kind="detector"),
    )


def test_a_task_with_its_own_rows_is_previewed_run_and_shown(cli, fake, monkeypatch):
    monkeypatch.setitem(TASKS, URGENCY.name, URGENCY)
    fake.script = lambda asked: "24"
    config = UrgencyConfig(fake.base_url("compatible"))
    [dry] = execute([config], dry_run=True)
    assert dry.previews[0].estimate.requests == 3
    [first], [again] = execute([config]), execute([config])
    assert (first.error, first.sent, again.sent, again.cached) == (None, 3, 3, 0)

    shown = cli("show", run := first.results[0].reference, "--json").json
    assert (shown["task"], shown["hours"], shown["replies"]) == ("urgency", 72, 3)
    assert shown["warnings"] == ["No clinician set these hours."]
    assert "Hours in all: 72" in cli("show", run).out
    assert cli("runs").out.split()[-1] == "3"
    assert "has no scores" in cli("compare", run, run, status=2).err


def test_a_scored_task_is_compared_gated_and_published_apart(cli, monkeypatch, tmp_path):
    monkeypatch.setitem(
        TASKS, "triage", replace(CLASSIFY, name="triage", terms=Terms("triage labels", "triage"))
    )
    data = load_data(DataChoice(benchmark="probes", limit=20)).selected
    for task, name, wrong in (
        ("triage", "good", 1),
        ("triage", "poor", 11),
        ("classify", "old", 0),
    ):
        rows = [
            Run.ROW_TYPE(id=example.id, labels=example.gold if row >= wrong else ())
            for row, example in enumerate(data.examples)
        ]
        save_run(made(Run, task, name, data, rows, Texts()))

    difference = cli("compare", "good", "poor", "--json").json["differences"]["exact_match"]
    assert difference["delta"] == pytest.approx(0.5)
    cli("gate", "poor", "--baseline", "good", status=1)
    assert "Give runs of one kind" in cli("compare", "good", "old", status=2).err
    folder = cli("publish", "good", "--results", tmp_path / "results", "--json").json["folder"]
    assert "/triage/" in cli("show", folder, "--json").json["signature"]


def test_a_task_with_its_own_scores_is_ranked_and_drawn(cli, monkeypatch):
    metric = Metric("same_day", "Same day", role=Role.RANKS)

    def same_day(run):
        return [(int(row.hours < 24),) for row in run.urgencies]

    def score(run, bootstrap):
        return UrgencyScores(prompt=same_day(run).count((1,)), n=len(run.urgencies))

    def compare(first, second, names, bootstrap):
        paired = Paired(
            list(map(same_day, first)),
            list(map(same_day, second)),
            lambda unit: {("hit",): unit[0], ("examples",): 1},
            {metric: Share(("hit",), ("examples",))},
            bootstrap,
        )
        return PairedComparison(differences=paired.differences(required=True))

    task = replace(URGENCY, metrics=lambda _: Metrics([metric]), score=score, compare=compare)
    monkeypatch.setitem(TASKS, task.name, task)
    data = load_data(DataChoice(benchmark="probes", limit=20)).selected
    ranked = {"diagnostic": False, "rows": 20}
    data = data.model_copy(update={"origin": data.origin.model_copy(update=ranked)})
    for name, quick in (("fast", 18), ("slow", 4)):
        rows = [
            Urgency(id=example.id, hours=1 if row < quick else 48)
            for row, example in enumerate(data.examples)
        ]
        save_run(made(UrgencyRun, task.name, name, data, rows, Texts()))

    ranking = rank(group_repeats(resolve(["fast", "slow"])))
    shown = ranking_object(ranking)["models"]
    assert [(one["model"], one["metrics"], one["standing"]) for one in shown] == [
        ("fast", {"same_day": 0.9}, "best"),
        ("slow", {"same_day": 0.2}, "worse"),
    ]
    assert "90.0%" in leaderboard_page([ranking], []).html
