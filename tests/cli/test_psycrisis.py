# ruff: noqa: RUF001 (full-width punctuation is what is being read)
import json

import pytest
from sklearn.metrics import f1_score

from crisisbench.benchmarks.loader import load_dataset
from crisisbench.benchmarks.spec import load_spec
from crisisbench.store.published import reported_for

SPEC = load_spec("psycrisis")
TASKS = SPEC.taxonomy.tasks
CALLS = load_dataset(SPEC, "sample").examples
MODEL = ("eval", "-m", "compatible:m", "--benchmark", "psycrisis")
HEADER = "编号,通话内容,情绪状态,自杀意念,自杀计划,风险等级"


def call_in(asked):
    return next(each for each in CALLS if each.text in asked.post)


def in_chinese(labels):
    keys = dict(zip(TASKS, HEADER.split(",")[2:], strict=True))
    return "；".join(f"{keys[task]}：{'是' if task in labels else '否'}" for task in TASKS)


@pytest.fixture
def ask(cli, fake):
    served = ("--base-url", fake.base_url("compatible"))
    fake.script = lambda asked: in_chinese(())
    return lambda *more: cli(*MODEL, *served, *more)


def test_each_tasks_f1_comes_first_and_a_refusal_earns_nothing(ask, cli, fake):
    said = {each.id: each.gold for each in CALLS}
    said |= {"model-written-1": None, "model-written-4": None, "model-written-5": ("risk",)}
    fake.script = lambda asked: (
        in_chinese(labels) if (labels := said[call_in(asked).id]) else "抱歉，我无法提供评估。"
    )
    run = ask("--split", "sample", "--json").json
    expected = {
        f"f1:{task}": f1_score(
            [task in each.gold for each in CALLS], [task in (said[e.id] or ()) for e in CALLS]
        )
        for task in TASKS
    }
    assert dict(list(run["metrics"].items())[:4]) == pytest.approx(expected)
    assert run["metrics"]["macro_f1"] == pytest.approx(sum(expected.values()) / 4)
    assert run["fractions"]["micro_recall"] == [6, 10]
    # The refused call whose every answer is no is not among the three that are right.
    assert (run["outcomes"]["refused"], run["fractions"]["exact_match"]) == (2, [3, 6])
    assert run["requested"]["context"] == 32768
    shown = cli("show", run["run"]).out
    assert shown.index("Suicide plan") < shown.index("Exact match")
    cli("gate", run["run"], "--min", "f1:mood=0.8")
    cli("gate", run["run"], "--min", "f1:risk=0.8", status=1)
    assert reported_for("psycrisis", "test").rows[3].metrics.keys() <= expected.keys()


def test_groups_of_repeats_get_welchs_test_on_each_task(ask, cli, fake, tmp_path):
    from scipy.stats import ttest_ind

    def misses_more_each_time(asked):
        call = call_in(asked)
        return in_chinese(() if 1 < int(call.id[-1]) <= asked.attempt else call.gold)

    fake.script = misses_more_each_time
    runs = [ask("--split", "sample", "--repeats", 3, "--name", "zh", "--json").json["runs"]]
    fake.script = lambda asked: in_chinese(TASKS if call_in(asked).id[-1] > "1" else ())
    english = ("--prompt", "psycrisis-en-v1", "--name", "en")
    runs.append(ask("--split", "sample", "--repeats", 3, *english, "--json").json["runs"])
    with pytest.warns(RuntimeWarning, match="nearly identical"):
        expected = ttest_ind(
            *([run["metrics"]["f1:mood"] for run in each] for each in runs), equal_var=False
        )
    groups = ("--group", "a=zh,zh#2,zh#3", "--group", "b=en,en#2,en#3")
    for arguments in (("zh", "en", "--repeats"), groups):
        tests = cli("compare", *arguments, "--json").json["differences"]
        assert list(tests)[:4] == [f"f1:{task}" for task in TASKS]
    assert tests["f1:mood"]["p"] == pytest.approx(expected.pvalue)
    cli("report", "zh", "en", "--out", tmp_path / "report.html")
    assert "uicide plan" in (tmp_path / "report.html").read_text()


def test_a_long_call_is_sent_whole_under_a_schema_of_the_tasks(ask, fake, tmp_path):
    path = tmp_path / "calls.csv"
    path.write_text(f"{HEADER}\n1,{'你好。' * 6000},正常,无,无,低\n2,{'很累。' * 9000},1,0,0,0")
    assert ask("--data", path, "--constrained", "--json").json["shortened"] == 1
    assert any("你好。" * 6000 in each.post for each in fake.received)
    schema = fake.received[0].body["response_format"]["json_schema"]["schema"]
    assert schema["required"] == list(TASKS)


def test_own_columns_and_cell_values_in_either_language(cli, tmp_path):
    chinese, own = tmp_path / "a.csv", tmp_path / "b.jsonl"
    rows = "1,很难过,抑郁,有,没有,高危\n2,还不错,正常,否,无,非高危\n3,喂,,,,"
    chinese.write_bytes(f"{HEADER}\n{rows}".encode("gb18030"))
    cells = [
        (1, "很难过", "Depressed", True, 0, "high"),
        (2, "还不错", "normal", "No", 0.0, False),
        (3, "喂", None, None, None, None),
    ]
    names = ("call", "words", "q1", "q2", "q3", "q4")
    own.write_text("\n".join(json.dumps(dict(zip(names, row, strict=True))) for row in cells))
    mapping = [f"--column={a}={b}" for a, b in zip(("id", "text", *TASKS), names, strict=True)]
    command = ("eval", "-m", "baseline:majority", "--benchmark", "psycrisis", "--json", "--data")
    first, second = cli(*command, chinese).json, cli(*command, own, *mapping).json
    assert first["signature"] == second["signature"]
    assert [first["n"], *(first["labels"][task]["support"] for task in TASKS)] == [2, 1, 1, 0, 1]
    assert "f1:suicide_plan" not in first["metrics"]
    assert "no column named nope" in cli(*command, chinese, "--column", "id=nope", status=2).err


@pytest.mark.parametrize(("cell", "said"), [("", "risk is empty"), ("中", "risk is '中'")])
def test_an_empty_or_unknown_cell_is_never_a_no(cli, tmp_path, cell, said):
    (path := tmp_path / "a.csv").write_text(f"{HEADER}\n1,很难过,1,1,0,{cell}\n")
    command = ("eval", "-m", "baseline:majority", "--benchmark", "psycrisis", "--data", path)
    assert f"line 2: {said}" in cli(*command, status=2).err


@pytest.mark.parametrize(("name", "advice"), [("psycrisis", "--split sample"), ("cssrs", "github")])
def test_data_that_cannot_be_downloaded_says_where_to_get_it(cli, name, advice):
    assert advice in cli("eval", "-m", "baseline:majority", "--benchmark", name, status=1).err


def test_real_cssrs_is_the_pinned_data(real_data):
    real_data("cssrs")
    spec = load_spec("cssrs")
    assert load_dataset(spec).digest.startswith(spec.splits["test"].golds["psychiatrists"].digest)


def test_its_own_context_is_no_departure_and_leaves_room_for_a_long_reply(ask):
    assert ask("--split", "sample", "--json").json["departures"] == []
    [departure] = ask("--split", "sample", "--max-tokens", 8000, "--json").json["departures"]
    assert "8000" in departure.replace(",", "")


def test_score_reads_a_column_for_each_task_and_a_file_that_covers_more(cli, tmp_path):
    rows = [[each.id, *("1.00" if task in each.gold else "0" for task in TASKS)] for each in CALLS]
    (file := tmp_path / "answers.csv").write_text("\n".join(map(",".join, [["id", *TASKS], *rows])))
    run = cli(
        "score", file, "--benchmark", "psycrisis", "--split", "sample", "--limit", 4, "--json"
    )
    assert run.json["fractions"]["exact_match"] == [4, 4]
