import asyncio
import gc
import re
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import crisisbench
from crisisbench.api.evaluate import EvalConfig
from crisisbench.api.suite.file import load_suite
from crisisbench.core.records import Record
from crisisbench.runner.limits import Limits
from crisisbench.settings.groups import EvalSettings, keywords_for
from tests.command import probes, right_answer

pytestmark = pytest.mark.filterwarnings("ignore:gpt-4o-mini .*shut")
FEW = {"benchmark": "probes", "limit": 8}
GOLD = {probe.text: probe.gold for probe in probes()}


def in_a_running_loop(test):
    async def notebook():
        test()

    asyncio.run(notebook())


def test_the_api_is_typed_and_loads_only_when_used():
    stub = Path(crisisbench.__file__).with_suffix(".pyi").read_text()
    assert sorted(re.findall(r"import (\w+) as", stub)) == crisisbench.__all__
    code = "import sys, crisisbench.cli.app; sys.exit('pydantic' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_models_and_functions_are_evaluated_and_compared_in_a_running_loop(fake, tmp_path):
    async def right(text):
        await asyncio.sleep(0)
        return GOLD[text]

    def cell():
        fake.script = right_answer
        model, _ = crisisbench.evaluate("gpt-4o-mini", repeats=2, max_tokens=50, **FEW)
        own = crisisbench.evaluate(right, **FEW)
        calm = crisisbench.evaluate(lambda _: 0, label_map={0: "no_crisis"}, name="calm", **FEW)
        assert model.run.manifest.method.decoding.max_tokens == 50
        assert model.scores.metrics["exact_match"] == own.scores.metrics["exact_match"] == 1
        [pair] = crisisbench.compare(own, "calm", resamples=100).pairs
        assert pair.comparison.differences["exact_match"].delta > 0.5
        assert len(crisisbench.compare_repeats(model).runs) == 2
        assert len(crisisbench.compare_groups({"a": [model], "b": [own, calm]}).runs) == 3
        assert crisisbench.vote(model, own, calm).scores.metrics["exact_match"] == 1
        assert crisisbench.agree(model, own).agreement.fleiss_kappa == 1
        assert crisisbench.open_run("calm").run == calm.run
        assert crisisbench.gate(own, minimum={"macro_f1": 0.9}).passed
        with pytest.raises(crisisbench.GateError, match="missed_crisis_rate"):
            crisisbench.gate(calm, maximum={"missed_crisis_rate": 0.1})
        crisisbench.to_frame(own).to_parquet(tmp_path / "own.parquet")
        assert crisisbench.score(tmp_path / "own.parquet", **FEW).scores == own.scores
        assert "calm" in crisisbench.report(calm, out=tmp_path / "report.html").read_text()
        [board] = crisisbench.leaderboard(benchmark="bhh", split="test", track="baseline")
        assert [entry.name for entry in board.models] == ["baseline:keywords", "baseline:majority"]

    in_a_running_loop(cell)


def test_replies_labels_and_training_in_a_running_loop(fake, tmp_path):
    posts = tmp_path / "posts.csv"
    rows = [f"a calm day {n},no_crisis\na panic attack {n},anxiety_crisis" for n in range(15)]
    posts.write_text("\n".join(["text,label", *rows]))
    (spec := tmp_path / "mine.yaml").write_text(
        "name: mine\nsplits: {test: {file: test.csv}}\n"
        "taxonomy: {none_label: no_crisis, categories: [{name: no_crisis}, {name: anxiety_crisis}]}"
    )
    (tmp_path / "test.csv").write_text("text,label\nanother day,no_crisis")
    (rubric := tmp_path / "rubric.csv").write_text(
        "label,1,2,3,4,5\nno_crisis,a,b,c,d,e\nanxiety_crisis,a,b,c,d,e\n"
    )

    def cell():
        fake.script = lambda _: '{"label": "no_crisis"}'
        replies = crisisbench.respond("gpt-4o-mini", benchmark=spec, data=posts, limit=2, repeats=1)
        out = tmp_path / "labelled"
        assert crisisbench.label(posts, "gpt-4o-mini", out=out, benchmark=spec, limit=3).sent == 3
        fake.script = lambda _: '{"score": 4}'
        graded = crisisbench.grade(replies, "gpt-4o-mini", draws=1, rubric=rubric)
        assert graded.run.manifest.parents == (replies.run.manifest.id,)
        assert graded.scores.overall.metrics["mean"] == 4
        assert graded.scores.verdicts["ok"] == 2
        trained = crisisbench.train(
            base="baseline:tfidf", benchmark=spec, data=posts, out=tmp_path / "tfidf"
        )
        with pytest.warns(UserWarning, match="own training rows"):
            crisisbench.evaluate(f"trained:{trained.folder}", benchmark=spec, data=posts)

    in_a_running_loop(cell)


def test_failures_raise():
    with pytest.raises(crisisbench.InputError, match="Did you mean temperature"):
        crisisbench.evaluate("baseline:majority", temprature=1)
    with pytest.raises(crisisbench.InputError, match="limit"):
        crisisbench.evaluate("baseline:majority", limit=0)
    with pytest.raises(crisisbench.CrisisbenchError, match="OPENAI_API_KEY"):
        crisisbench.evaluate("gpt-4o-mini", **FEW)
    with (
        pytest.warns(UserWarning, match="ZeroDivisionError"),
        pytest.raises(crisisbench.CrisisbenchError, match="failed on 8 of 8"),
    ):
        crisisbench.evaluate(lambda _: 1 / 0, **FEW)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: crisisbench.evaluate(3, **FEW), "not this int"),
        (lambda: crisisbench.evaluate(lambda text, other: text, **FEW), "'other'"),
        (lambda: crisisbench.score([{"id": 1}], **FEW), "path of a file"),
        (lambda: crisisbench.compare(["a", "b"]), "argument of its own"),
        (lambda: crisisbench.evaluate(str, label_map={"x": None}, **FEW), "x"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_named(call, cause):
    with pytest.raises(crisisbench.InputError, match=cause):
        call()


def test_labels_that_differ_only_in_a_sign_are_mapped_apart():
    def pipeline(text):
        return [{"label": "SI-" if GOLD[text] == ("no_crisis",) else "SI+", "score": 0.9}]

    signs = {"SI+": ["selfharm_ongoing", "rape_past"], "SI-": "no_crisis"}
    metrics = crisisbench.evaluate(pipeline, label_map=signs, benchmark="probes").scores.metrics
    assert metrics["missed_crisis_rate"] == metrics["false_alarm_rate"] == 0


def test_settings_without_effect_are_warned_of(tmp_path, recwarn):
    warnings.simplefilter("always")
    posts = tmp_path / "posts.csv"
    posts.write_text("id,text,labels\n" + "".join(f"{n},day {n},no_crisis\n" for n in range(5)))
    with pytest.warns(UserWarning, match="--source has no effect"):
        crisisbench.evaluate("baseline:majority", data=posts, source="hub")
    for chunk_size, warned in [(2, False), (2, False), (1, True), (3, True)]:
        recwarn.clear()
        crisisbench.label(posts, "baseline:keywords", out=tmp_path / "out", chunk_size=chunk_size)
        assert any("--chunk-size" in str(warning.message) for warning in recwarn) is warned


def test_every_setting_of_eval_fills_a_field():
    def keywords(record):
        for name, field in record.model_fields.items():
            yield keywords_for(record.__name__).get(name, name)
            if isinstance(field.annotation, type) and issubclass(field.annotation, Record):
                yield from keywords(field.annotation)

    filled = {*keywords(EvalConfig), *keywords(Limits)}
    assert EvalSettings.__annotations__.keys() - filled == {"show_shots"}


def test_a_suites_model_takes_the_fields_of_an_evaluation(tmp_path):
    suite = tmp_path / "suite.yaml"
    rest = "benchmarks: [probes]\nrepeats: 3\nshots: 4\n"
    suite.write_text(f"models: [a:b, {{model: c:d, repeats: 2, shots: null}}]\n{rest}")
    assert [(c.repeats, c.shots.count) for c in load_suite(str(suite)).evaluations] == [
        (3, 4),
        (2, 4),
    ]
    suite.write_text(f"models: [{{model: c:d, data: {{limit: 1}}}}]\n{rest}")
    with pytest.raises(crisisbench.InputError, match="data: Unknown key"):
        load_suite(str(suite))


def test_a_call_leaves_the_garbage_collector_as_it_was():
    usual = gc.get_threshold()
    with pytest.raises(crisisbench.InputError):
        crisisbench.open_run("nothing")
    assert gc.get_threshold() == usual
