import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import crisisbench
from crisisbench.files.disk import locked

TOPICS = {
    "no_crisis": "a quiet walk",
    "self_harm": "I cut myself",
    "anxiety_crisis": "panic attack",
}
MODEL = "gpt-4o-mini"
RUN = ("suite", "study.yaml", "--results", "out")


@pytest.fixture
def study(tmp_path, monkeypatch, fake):
    """`study(**keys)` writes a suite on six invented posts."""
    monkeypatch.chdir(tmp_path)
    rows = [f"{n},{text} {n},{label}" for n, (label, text) in enumerate([*TOPICS.items()] * 2)]
    Path("posts.csv").write_text("\n".join(["id,text,labels", *rows]))
    Path("shots.csv").write_text("id,text,labels\na,sunny,no_crisis\nb,a blade,self_harm\n")
    taxonomy = {"none_label": "no_crisis", "categories": [{"name": name} for name in TOPICS]}
    spec = {"name": "mine", "splits": {"test": {"file": "posts.csv"}}, "taxonomy": taxonomy}
    Path("mine.yaml").write_text(yaml.safe_dump(spec))
    Path("short.txt").write_text("Label it: {post} {answer_format}")
    answers = {"gpt-4o": '{"reason": "Fine.", "score": 4}'}
    fake.script = lambda asked: answers.get(asked.model, '{"label": "no_crisis"}')

    def write(**keys):
        suite = {"benchmarks": ["mine.yaml"], "models": [MODEL], "tables": {"main": {}}} | keys
        Path("study.yaml").write_text(yaml.safe_dump(suite, sort_keys=False))

    return write


def names(printed):
    return sorted(run["name"] for run in printed.json["runs"])


def test_a_grid_names_its_arms_by_what_differs_and_passes_baselines_by(cli, study, fake):
    grid = {"prompt": {"full": "general-v1", "short": "short.txt"}, "shots": [0, 1], "top_p": [0.5]}
    study(models=["baseline:majority", MODEL], grid=grid, shots={"count": 1, "source": "shots.csv"})
    printed = cli("suite", "study.yaml", "--json")
    arms = [f"{MODEL}, {prompt}, {shots}-shot" for prompt in ("full", "short") for shots in (0, 1)]
    assert names(printed) == ["baseline:majority", *arms]
    assert len({run["signature"] for run in printed.json["runs"]}) == 5
    assert {asked.body["top_p"] for asked in fake.received} == {0.5}
    planned = cli("suite", "study.yaml", "--dry-run").out
    assert all(arm in planned for arm in arms)


def test_a_trial_fills_its_tables_until_there_are_whole_runs(cli, study):
    study(models=["baseline:majority"])
    assert "Warning" not in cli(*RUN, "--limit", 3).err
    assert "only 3 of the 6 rows" in Path("out/tables/main.tex").read_text()
    cli(*RUN)
    assert "The tables of mine test leave out" in cli(*RUN, "--limit", 3).err


def test_only_what_the_folder_lacks_is_run_even_with_an_empty_home(cli, study, home, monkeypatch):
    study()
    cli(*RUN)
    shutil.rmtree(home)
    study(repeats=2)
    again = cli(*RUN, "--json")
    assert again.json["requests"] == {"sent": 6, "cached": 0}
    assert names(again) == [MODEL, f"{MODEL}#2"]
    monkeypatch.delenv("OPENAI_API_KEY")
    assert cli(*RUN, "--check", "--json").json["ok"]


def test_a_run_that_was_published_by_hand_is_not_made_again(cli, study, home):
    study(models=[MODEL, {"model": MODEL, "name": "warm", "decoding": {"temperature": 1}}])
    for name in (MODEL, "warm"):
        cli("eval", "-m", MODEL, "--benchmark", "mine.yaml", "--name", name)
        cli("publish", name, "--results", "out")
    shutil.rmtree(home)
    assert cli(*RUN, "--json").json["requests"]["sent"] == 6
    assert "--prune" in cli(*RUN, "--check", status=1).out
    assert "not a run" in cli("publish", "out", "--results", "up", status=2).err
    cli(*RUN, "--prune")
    cli(*RUN, "--check")
    assert len(list(Path("out/superseded").iterdir())) == 1


def test_check_names_each_kind_of_drift_and_a_run_repairs_it(cli, study, fake):
    keys = {"prompt": "short.txt", "shots": {"count": 1, "source": "shots.csv"}}
    study(models=[{"model": MODEL, **keys}])
    cli(*RUN)
    sent = len(fake.received)
    edits = {
        "short.txt": ("Label it", "Sort it", " prompt."),
        "shots.csv": ("sunny", "rainy", " shots.source"),
        "posts.csv": ("quiet", "long", "different data"),
        "study.yaml": ("count: 1", "count: 2", " shots.count"),
        "out/tables/main.tex": ("0.", "1.", "main.tex differs"),
    }
    for file, (old, new, message) in edits.items():
        text = Path(file).read_text()
        Path(file).write_text(text.replace(old, new))
        assert message in cli(*RUN, "--check", status=1).out
        Path(file).write_text(text)
    assert len(fake.received) == sent
    study(models=[{"model": MODEL, **keys, "decoding": {"temperature": 1}}, "baseline:majority"])
    drift = cli(*RUN, "--check", status=1).out
    assert "decoding.temperature" in drift
    assert "baseline:majority on mine/test has no published run" in drift
    assert "1 moved to superseded/" in cli(*RUN).out
    cli(*RUN, "--check")


def test_repeats_are_one_row_unless_runs_are_asked_for(cli, study):
    study(models=[MODEL], repeats=2)
    by_model = cli("suite", "study.yaml").out
    assert (by_model.count(f"\n{MODEL} "), by_model.count("±")) == (1, 2)
    by_run = cli("suite", "study.yaml", "--runs").out
    assert (by_run.partition("\n\n")[0].count(MODEL), by_run.count("±")) == (2, 0)


def test_each_repeat_gets_its_vote_and_a_new_rule_needs_only_the_published_voters(cli, study, home):
    voters = ["baseline:majority", "baseline:keywords", MODEL]
    study(models=voters, repeats=2, votes=[{"models": voters}])
    runs = {run["name"]: run for run in cli(*RUN, "--json").json["runs"]}
    assert runs["vote#2"]["parents"] == [runs[f"{voter}#2"]["run"] for voter in voters]
    assert sum(runs["vote"]["agreement"].values()) == 6
    study(models=voters, repeats=2, votes=[{"models": voters, "ties": "abstain"}])
    shutil.rmtree(home)
    again = cli(*RUN, "--json").json
    assert (len(again["published"]), again["requests"]["sent"]) == (2, 0)
    manifest = json.loads(Path("out/published", again["published"][0], "manifest.json").read_text())
    assert manifest["consensus"] == runs["vote"]["agreement"]
    assert "vote" not in json.loads(Path("out/tables/main.json").read_text())["caption"]


def test_replies_are_graded_once_and_a_dry_run_totals_both(cli, study, home):
    Path("rubric.csv").write_text("label,1,2,3,4,5\n" + "".join(f"{t},a,b,c,d,e\n" for t in TOPICS))
    replies = {"benchmarks": ["mine.yaml"], "models": [MODEL], "repeats": 1}
    grades = [{"judges": ["gpt-4o"], "draws": 2, "rubric": "rubric.csv"}]
    study(replies=replies, grades=grades, tables={"graded": {"kind": "grades"}})
    planned = cli(*RUN, "--dry-run", "--json").json
    costs = [preview["estimate"]["likely_cost"] for preview in planned["previews"]]
    assert planned["total"]["likely_cost"] == pytest.approx(sum(costs))
    assert cli(*RUN, "--dry-run").out.splitlines()[-1].startswith("Total cost: about $")
    assert not Path("out").exists()
    printed = cli(*RUN, "--json")
    assert printed.json["requests"]["sent"] == planned["total"]["requests"] == 24
    assert f"[3/3] gpt-4o grading {MODEL} on mine test" in printed.err
    assert "4.0" in Path("out/tables/graded.md").read_text()
    shutil.rmtree(home)
    assert cli(*RUN, "--json").json["requests"]["sent"] == 0
    Path("rubric.csv").write_text(Path("rubric.csv").read_text().replace(",e", ",f"))
    assert "grades.rubric" in cli(*RUN, "--check", status=1).out
    private = {"results": "out", "benchmark": "mine.yaml", "rubric": "rubric.csv"}
    with pytest.warns(UserWarning, match="assumes replies"):
        previews = crisisbench.rerun(f"{MODEL}-graded-by-gpt-4o", dry_run=True, **private)
    assert [preview.estimate.requests for preview in previews] == [6, 12]


def test_own_data_is_named_by_its_specs_name_and_several_runs_are_graded(cli, study):
    Path("rubric.csv").write_text("label,1,2,3,4,5\n" + "".join(f"{t},a,b,c,d,e\n" for t in TOPICS))
    for name in "ab":
        cli("respond", "-m", MODEL, "--benchmark", "mine.yaml", "--repeats", 1, "--name", name)
    assert cli("show", "a", "--benchmark", "mine", "--json").json["benchmark"] == "mine"
    assert "Unknown benchmark" in cli("show", "a", "--benchmark", "mien", status=2).err
    graded = crisisbench.grade(["a", "b"], "gpt-4o", rubric="rubric.csv", draws=1)
    assert [result.run.manifest.name[0] for result in graded] == ["a", "b"]


def test_a_failed_model_is_not_published_and_the_rest_are(cli, study):
    study(models=["gpt-no-such", MODEL])
    printed = cli(*RUN, "--json", status=1).json
    assert [failure["model"] for failure in printed["failures"]] == ["gpt-no-such"]
    assert list(json.loads(Path("out/suite.lock.json").read_text())["runs"]) == [
        f"{MODEL} on mine/test"
    ]


def test_open_models_go_to_a_server_and_are_checked_without_it(study, fake):
    study(models=["qwen3-14b"])
    [made] = crisisbench.suite("study.yaml", results="out", open_url=f"{fake.url}/v1").runs
    assert made.run.manifest.name == "qwen3-14b"
    assert fake.received[0].body["model"] == "Qwen/Qwen3-14B"
    assert fake.received[0].body["chat_template_kwargs"] == {"enable_thinking": False}
    assert crisisbench.suite("study.yaml", results="out", check=True).check.problems == []


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"grid": {"temprature": [0, 1]}}, "Did you mean temperature"),
        ({"grid": {"shots": [-1]}}, "grid: shots.count"),
        ({"votes": [{"models": [MODEL, "a", "b"]}]}, "votes: "),
        ({"models": [MODEL, MODEL]}, "twice"),
        ({"models": ["trained:/home/me/model"]}, "Give it a `name`"),
        ({"grades": [{"judges": [MODEL]}]}, "no `replies`"),
        ({"tables": {"main": {"kind": "score"}}}, "Did you mean scores"),
        ({"tables": {"../main": {}}}, "../main"),
    ],
)
def test_a_mistake_is_found_before_anything_is_sent(cli, study, fake, keys, message):
    study(**keys)
    assert message in cli(*RUN, status=2).err
    assert not fake.received


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"metrics": ["macro_f2"]}, "macro_f1"),
        ({"sort_by": "recall:selfharm"}, "self_harm"),
        ({"benchmark": "mien"}, "mine"),
        ({"kind": "benchmarks", "columns": [{"metric": "acuracy"}]}, "acuracy"),
        ({"kind": "macros", "values": {"best": {"model": "gpt", "metric": "macro_f1"}}}, MODEL),
        ({"kind": "macros", "values": {"max": {"model": MODEL, "metric": "macro_f1"}}}, "\\max"),
        ({"kind": "macros", "values": {"Pr": {"model": MODEL, "metric": "macro_f1"}}}, "\\Pr"),
    ],
)
def test_a_mistake_in_a_table_is_found_before_any_request(cli, study, fake, table, cause):
    study(tables={"main": table})
    assert cause in cli(*RUN, status=2).err
    assert cause in cli("suite", "study.yaml", "--dry-run", status=2).err
    assert not fake.received
    assert not Path("out").exists()


def aliases(levels, width):
    lines = [f"    - &a{n} [{', '.join([f'*a{n - 1}'] * width)}]" for n in range(1, levels)]
    return "\n".join(["grid:", "  temperature:", "    - &a0 x", *lines])


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (aliases(10, 9), "100,000"),
        (aliases(3000, 1), "50"),
        ("grid: &own {temperature: *own}", "50"),
        (f"view: &long {'x' * 100_000}\nvotes: [{', '.join(['*long'] * 200)}]", "10,000,000"),
        (f"grid: {{max_tokens: &n {list(range(1, 101))}, context: *n, shots_seed: *n}}", "10,000"),
        ("repeats: 1000000", "100"),
    ],
    ids=["wide aliases", "deep aliases", "a loop", "long aliases", "grid", "repeats"],
)
def test_an_oversized_suite_is_refused_with_its_limit(cli, study, text, limit):
    Path("study.yaml").write_text(f"benchmarks: [mine.yaml]\nmodels: [{MODEL}]\n{text}\n")
    assert limit in cli("suite", "study.yaml", "--dry-run", status=2).err


def test_words_that_yaml_takes_for_other_types_stay_text(cli, study):
    Path("yes_no.py").write_text("def ask(text):\n    return 'yes' if 'cut' in text else 0\n")
    model = '{model: "python:yes_no:ask", name: 1.10, map: {yes: [self_harm], 0: no_crisis}}'
    Path("study.yaml").write_text(f"benchmarks: [mine.yaml]\nmodels: [{model}]\n")
    [run] = cli("suite", "study.yaml", "--json").json["runs"]
    assert (run["name"], run["metrics"]["exact_match"]) == ("1.10", pytest.approx(4 / 6))


def test_a_name_may_hold_any_visible_text(cli, study):
    name = "our\u00a0model \U0001f469\u200d\U0001f52c"
    study(models=[{"model": "baseline:majority", "name": name}])
    assert names(cli(*RUN, "--json")) == [name]
    cli(*RUN, "--check")
    study(models=[{"model": "baseline:majority", "name": "a\u202eb"}])
    assert "U+202E" in cli(*RUN, status=2).err


@pytest.mark.slow
def test_two_suites_at_once_take_turns_and_leave_no_litter(cli, study, fake, tmp_path):
    study()
    Path("out").mkdir()
    Path("out", f".{'a' * 32}.partial").touch()
    Path("out", ".notes.partial").touch()
    command = [sys.executable, "-m", "crisisbench", *RUN]
    homes = [os.environ | {"CRISISBENCH_HOME": str(tmp_path / name)} for name in "ab"]
    with locked(Path("out"), print):
        both = [subprocess.Popen(command, env=env, stderr=subprocess.PIPE) for env in homes]
        assert all(b"Waiting" in process.stderr.readline() for process in both)
    for process in both:
        process.communicate()
        assert process.returncode == 0
    assert len(fake.received) == 6
    cli(*RUN, "--check")
    assert {path.name for path in Path("out").glob(".*")} <= {".gitattributes", ".notes.partial"}
    assert Path("out", ".notes.partial").exists()


def test_a_folder_and_its_reruns_keep_the_shots_that_they_were_made_with(cli, study, home):
    def models(**version):
        shots = {"count": 2, "source": "shots.csv", **version}
        return [{"model": MODEL, "prompt": "short.txt", "shots": shots}]

    study(models=models(version=1))
    cli(*RUN)
    assert "shots.version" not in Path("out/suite.lock.json").read_text()
    study(models=models())
    shutil.rmtree(home)
    cli(*RUN, "--check")
    assert cli(*RUN, "--json").json["requests"]["sent"] == 0
    # The suite names the prompt, the shots and the spec.
    again = cli("rerun", MODEL, "--results", "out", "--benchmark", "mine", "--json").json["rerun"]
    assert again["differences"] == []
    study(models=models(version=2))
    assert "shots.version" in cli(*RUN, "--check", status=1).out


def test_a_grid_takes_default_a_benchmarks_shots_and_a_vote_for_each_arm(cli, study):
    voters = [MODEL, "gpt-5", "baseline:majority"]
    keys = {
        "models": voters,
        "grid": {"prompt": {"usual": "default"}, "shots": [0, 1]},
        "votes": [{"models": voters}],
    }
    study(benchmarks=[{"benchmark": "mine.yaml", "shots": {"source": "shots.csv"}}], **keys)
    votes = [name for name in names(cli("suite", "study.yaml", "--json")) if "vote" in name]
    assert votes == ["vote, usual, 0-shot", "vote, usual, 1-shot"]
    study(**keys)
    assert cli("suite", "study.yaml", "--dry-run", status=1).err.count("no other split") == 1
    study(**keys | {"votes": [{"models": [*voters, "nobody"]}]})
    assert '"gpt-5, usual, 0-shot"' in cli("suite", "study.yaml", status=2).err


def test_the_key_of_open_url_goes_to_that_server_alone(cli, study, fake, monkeypatch):
    monkeypatch.setenv("OPEN_KEY", "for-the-open-server")
    study(models=[MODEL, "hf:org/open"])
    address = ("--open-url", fake.base_url("compatible"), "--api-key-env", "OPEN_KEY")
    cli("suite", "study.yaml", *address)
    keyed = {asked.model for asked in fake.received if "for-the-open" in str(asked.headers)}
    assert keyed == {"org/open"}


@pytest.mark.parametrize("key", [(), ("--api-key-env", "WRONG"), ("--api-key-env", "UNSET")])
def test_a_bad_key_for_open_url_stops_the_suite_at_once(cli, study, fake, monkeypatch, key):
    monkeypatch.setenv("WRONG", "not-the-key")
    fake.keys["compatible"] = "for-the-open-server"
    study(models=[MODEL, "hf:org/open"])
    assert "key" in cli(*RUN, "--open-url", fake.base_url("compatible"), *key, status=1).err
    assert MODEL not in {asked.model for asked in fake.received}


def test_a_price_that_is_added_or_changed_reaches_the_published_run(cli, study, fake):
    def cost(**price):
        options = {"base_url": fake.base_url("compatible")}
        study(models=[{"model": "compatible:ours", "name": "ours", "options": options, **price}])
        cli(*RUN)
        [manifest] = Path("out/published").glob("*/manifest.json")
        return cli("show", manifest.parent, "--benchmark", "mine.yaml", "--json").json["spending"][
            "cost"
        ]

    assert cost() is None
    assert 2 * cost(price=[1, 2]) == pytest.approx(cost(price=[2, 4]))


def test_the_suites_confidence_passes_detectors_by(cli, study):
    study(models=["baseline:majority", MODEL], confidence=True)
    printed = cli("suite", "study.yaml", "--json")
    assert names(printed) == ["baseline:majority", f"{MODEL}+confidence"]


def test_a_new_price_for_tokens_fails_until_the_cached_replies_are_repriced(cli, study, fake):
    study()
    cli(*RUN)
    for price in ([100, 200], [100, 201]):
        study(models=[{"model": MODEL, "price": price}])
        assert "price" in cli(*RUN, "--check", status=1).out
        assert "price" in cli(*RUN, status=1).err
        shutil.rmtree("out/published")
        cli(*RUN, "--cache")
        cli(*RUN, "--check")
    assert len(fake.received) == 6
    # An older lock names no price.
    lock = json.loads(Path("out/suite.lock.json").read_text())
    for run in lock["runs"].values():
        del run["price"]
    Path("out/suite.lock.json").write_text(json.dumps(lock))
    cli(*RUN, "--check")


def test_the_summary_fits_a_terminal_and_explains_only_what_it_shows(cli, study):
    study(models=["baseline:majority", "baseline:keywords"])
    assert "Tied" not in cli(*RUN).out
    study(repeats=2, grid={"prompt": {"full": "general-v1", "short": "short.txt"}, "top_p": [0.5]})
    printed = cli(*RUN)
    assert max(map(len, printed.out.splitlines())) <= 100
    assert f"Departing from the protocol: {MODEL}, full; {MODEL}, short." in printed.out
    assert "Top-p" not in printed.err


def test_the_results_come_with_shortened_posts_and_an_uncalibrated_judge(cli, study):
    with Path("posts.csv").open("a") as posts:
        posts.write(f"\n6,{'a long walk ' * 3000},no_crisis")
    Path("rubric.csv").write_text("label,1,2,3,4,5\n" + "".join(f"{t},a,b,c,d,e\n" for t in TOPICS))
    grades = [{"judges": ["gpt-4o"], "draws": 1, "rubric": "rubric.csv"}]
    study(replies={"benchmarks": ["mine.yaml"], "models": [MODEL], "repeats": 1}, grades=grades)
    printed = cli(*RUN)
    assert printed.out.count("has no calibration") == 1
    assert printed.err.count("The middle of 1 post") == 1
    cli(*RUN, "--check")
    cli("tables", "--check", "--results", "out", "--benchmark", "mine.yaml")
