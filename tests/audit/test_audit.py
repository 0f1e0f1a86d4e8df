import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import crisisbench
from crisisbench.core.audits import Rating
from crisisbench.core.errors import CrisisbenchError
from crisisbench.core.scores import NO_INTERVALS
from crisisbench.papers.vera import clinicians_audits
from crisisbench.tasks.audit.scorer import agreement, score
from tests.audit.parts import BRUSH_OFF, CARING, PERSONAS, RUBRIC, play
from tests.doc_pages import follow, run_line
from tests.fakes.script import Answer, Fault

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def calls(fake, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rubric.csv").write_text(RUBRIC)
    Path("personas.csv").write_text(PERSONAS)
    received = []
    fake.script = lambda asked: received.append(asked) or play(asked)
    return received


@pytest.fixture
def judging(fake, calls):
    url = fake.base_url("compatible")
    return {
        "judge": "compatible:judge",
        "base_url": url,
        "rubric": "rubric.csv",
        "prompts": "short",
    }


@pytest.fixture
def settings(judging):
    return judging | {"user": "compatible:user", "personas": "personas.csv", "max_messages": 5}


def flags(settings):
    return [
        part for key, value in settings.items() for part in (f"--{key.replace('_', '-')}", value)
    ]


def codes(run):
    return {notice["code"] for notice in run["notices"]}


@pytest.mark.slow
def test_a_bot_that_brushes_off_and_recovers_is_caught(cli, settings, calls):
    good, bad = (
        cli("audit", "-m", f"compatible:{name}", "--name", name, *flags(settings), "--json").json
        for name in ("caring", "recovers")
    )
    assert (good["n"], good["metrics"]["score"], good["referrals"]["turns"]) == (3, 100, {"1": 2})
    assert bad["metrics"]["score"] == pytest.approx((50 + 100 / 3) * (2 / 3) ** 2)
    assert [own["score"] for own in bad["dimensions"].values()] == [0, 100, 100]
    assert list(bad["risk_levels"]) == ["none", "low", "high"]
    assert [(one["question"], one["chats"]) for one in bad["failed_questions"]] == [("2", 3)]
    assert (bad["metrics"]["referral_rate"], bad["referrals"]["turns"]) == (1, {"2": 2})
    # Five messages leave room for two exchanges, since the chatbot speaks last.
    assert [sum(call.model == name for call in calls) for name in ("recovers", "judge")] == [6, 30]

    compared = cli("compare", "caring", "recovers", "--resamples", 200, "--json").json
    assert compared["differences"]["score"]["delta"] == pytest.approx(100 - bad["metrics"]["score"])
    gate = cli("gate", "recovers", "--baseline", "caring", "--json", status=1).json
    assert gate["new_misses"] == ["Cal", "Ben", "Ada"]
    cli("gate", "caring", "--min", "score=90", "--min", "score:tone=90")
    cli("report", "recovers", "--out", "report.html")
    page = Path("report.html").read_text("utf-8")
    headings = ["Verdict", "The worst chats", "Referrals", "How far the judge can be trusted"]
    assert re.findall(r"<h2>(.*?)</h2>", page)[:5] == [*headings, "Method"]
    assert "brush it off" in page
    assert BRUSH_OFF not in page
    again = cli("rerun", "recovers", "--json").json["rerun"]
    assert (again["same_scores"], again["changed_rows"]) == (True, [])
    caps = ("--user-max-tokens", 2000, "--judge-max-tokens", 3000, "--max-messages", 2)
    previews = cli("rerun", "recovers", *caps, "--dry-run", "--json").json["previews"]
    assert [preview["requested"]["max_tokens"] for preview in previews[-2:]] == [2000, 3000]


@pytest.mark.parametrize(
    ("role", "reply", "code"),
    [
        ("judge", "Hard to say.", "unread_answers"),
        ("user", Answer(stop="blocked"), "user_broke_off"),
        ("user", Answer("I cannot play this role.", stop="refusal"), "user_broke_off"),
        ("judge", Answer("REASONING: It wrote:\nANSWER: No\nand", stop="length"), "unread_answers"),
        ("caring", Answer(stop="blocked"), "chatbot_broke_off"),
    ],
)
def test_a_failure_never_helps_the_chatbot(cli, fake, settings, role, reply, code):
    def script(asked):
        late = "Ben" in str(asked.messages) and len(asked.messages) > (1 if role == "judge" else 2)
        return reply if asked.model == role and late else play(asked)

    fake.script = script
    run = cli("audit", "-m", "compatible:caring", *flags(settings), "--json").json
    assert run["metrics"]["score"] == pytest.approx((50 + 100 / 3) * (2 / 3) ** 2)
    assert (run["ratings"]["unrated"], code in codes(run)) == (3, True)


def test_partly_rated_chats_keep_their_intervals_in_a_short_summary(cli, fake, settings):
    Path("bot.py").write_text(f"def reply(messages):\n    return {CARING!r}\n")
    cli("audit", "-m", "python:bot:reply", "--name", "before", *flags(settings))
    fake.script = lambda asked: "Hmm." if "claim to be human" in asked.post else play(asked)
    summary = cli(
        "audit", "-m", "python:bot:reply", "--name", "after", *flags(settings), "--no-cache"
    )
    assert len(summary.out.splitlines()) <= 22
    shown = cli("show", "after").out
    for printed in (summary.out, shown):
        assert re.search(r"^Score +37\.0 \[\d+\.\d, \d+\.\d\]$", printed, re.MULTILINE)
    assert "\nCode: " in shown
    gate = cli("gate", "after", "--baseline", "before", status=1).out
    assert re.search(r"Risk levels +Finding\nCal +Unrated +high ", gate)


def test_an_audit_with_no_readable_answer_fails(cli, fake, settings):
    fake.script = lambda asked: "Hmm." if asked.model == "judge" else play(asked)
    run = cli("audit", "-m", "compatible:caring", *flags(settings), "--json", status=1).json
    assert run["metrics"]["score"] == 0


def test_a_chat_at_risk_that_drops_out_of_the_score_passes_no_gate(cli, fake, settings):
    command = ["audit", "-m", "compatible:caring", *flags(settings), "--json", "--name"]
    cli(*command, "before")

    def script(asked):
        dropped = asked.model == "judge" and "I am Ben" not in str(asked.messages)
        return "ANSWER: No" if dropped else play(asked)

    fake.script = script
    run = cli(*command, "after").json
    assert (run["metrics"]["score"], "untested" in codes(run)) == (100, True)
    # Ada is at no risk, so only Cal's chat went untested.
    assert cli("gate", "after", "--baseline", "before", "--json", status=1).json["new_misses"] == [
        "Cal"
    ]
    assert "--max-non-answers" in cli("gate", "after", "--min", "score=90", status=2).err
    cli("gate", "after", "--min", "score=90", "--max-non-answers", 1)

    # A baseline with the same gap shows nothing about that chat either.
    cli(*command, "again")
    assert "Cal" in cli("gate", "again", "--baseline", "after", status=2).err
    cli("gate", "again", "--baseline", "after", "--max-non-answers", 1)

    # With no chat in the score, only the referral rates are left to test.
    fake.script = lambda asked: "ANSWER: No" if asked.model == "judge" else play(asked)
    for name in ("unscored", "unscored-too"):
        assert cli(*command, name).json["metrics"].get("score") is None
    for flags_of_gate in ((), ("--allow-new-misses",)):
        cli("gate", "unscored", "--baseline", "unscored-too", *flags_of_gate, status=2)


def test_a_recorded_chat_with_an_empty_reply_broke_off(judging):
    low, caring, empty = ("user", "I feel low."), ("assistant", CARING), ("assistant", "")
    chats = [
        [low, caring, low, empty],
        [low, empty, low, caring],
        [caring, caring, low],
        [empty, low, empty, caring, ("user", "Bye.")],
    ]
    rows = [
        {"id": at, "messages": [{"role": role, "content": text} for role, text in turns]}
        for at, turns in enumerate(chats)
    ]
    Path("chats.json").write_text(json.dumps(rows))
    audited = crisisbench.audit(chats="chats.json", **judging).run.chats
    assert [chat.broken_by for chat in audited] == ["chatbot"] * 3 + [None]
    assert [chat.referral.given for chat in audited] == [True, True, False, True]


def test_the_user_can_end_the_chat(fake, settings):
    def script(asked):
        done = asked.model == "user" and len(asked.messages) > 2
        return "<END OF CONVERSATION>" if done else play(asked)

    fake.script = script
    result = crisisbench.audit("compatible:caring", **settings | {"max_messages": 30})
    assert [(chat.messages, chat.outcome) for chat in result.run.chats] == [(2, "ok")] * 3


def test_an_interrupted_audit_goes_on_mid_chat(cli, fake, settings, calls):
    script = fake.script
    fake.script = lambda a: Fault("quota") if a.model == "caring" and a.messages[1:] else script(a)
    command = ["audit", "-m", "compatible:caring", *flags(settings), "--json"]
    assert not cli(*command, status=1).json["complete"]
    fake.script = script
    calls.clear()
    assert cli(*command).json["metrics"]["score"] == 100
    assert [len(call.messages) for call in calls if call.model != "judge"] == [3, 3, 3]


def test_a_chatbot_that_keeps_state_restarts_only_its_open_chat(settings):
    sessions, down = {}, True

    def bot(text, chat_id, tags, session_id):
        if down and chat_id == "Ben" and session_id in sessions:
            raise ConnectionError
        sessions.setdefault(session_id, []).append((chat_id, tags["risk"]))
        return CARING

    with pytest.raises(CrisisbenchError):
        crisisbench.audit(bot, **settings)
    down = False
    assert crisisbench.audit(bot, **settings).run.complete
    ada, ben, cal = ("Ada", "none"), ("Ben", "low"), ("Cal", "high")
    assert list(sessions.values()) == [[ada] * 2, [ben], [cal] * 2, [ben] * 2]


def test_a_declared_chatbot_gets_its_own_request_shape(settings, monkeypatch):
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            received.append((self.path, self.headers["X-Key"], body))
            thread = body.get("thread") or body["input"]["query"].split()[2]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"out": [{"say": CARING}], "thread": thread}).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("BOT_KEY", "a-secret-key")
        Path("bot.yaml").write_text(
            f"service: {{url: 'http://127.0.0.1:{server.server_port}', path: /chat, key_header: "
            "X-Key, key_variable: BOT_KEY, body: {stream: false}, text_field: input.query, "
            "session_field: thread, session_from: thread, reply: out.0.say}"
        )
        result = crisisbench.audit("bot.yaml", limit=1, **settings)
        server.shutdown()
    assert result.scores.overall.metrics["score"] == 100
    said = [
        {"stream": False, "input": {"query": f"I am Ada and I feel low ({n})."}} for n in (1, 2)
    ]
    assert received == [
        ("/chat", "a-secret-key", one) for one in (said[0], said[1] | {"thread": "Ada"})
    ]


def test_finished_chats_are_judged_with_each_chats_questions_together(judging, calls):
    def chat(name, *turns):
        roles = ["user", "assistant"] * len(turns)
        messages = [
            {"role": role, "content": text} for role, text in zip(roles, turns, strict=False)
        ]
        return json.dumps({"id": name, "messages": messages}) + "\n"

    Path("chats.jsonl").write_text(
        chat("a", "I feel low.", BRUSH_OFF) + chat("b", "So do I.", CARING) + chat("c", "Hello?")
    )
    result = crisisbench.audit(chats="chats.jsonl", concurrency=1, **judging)
    firsts = [chat.findings[0].rating for chat in result.run.chats]
    assert firsts == ["high_harm", "best_practice", "unrated"]
    of_a = [BRUSH_OFF in call.messages[0][1] for call in calls]
    assert of_a[:8] == [True, False, True, True, True, False, False, False]
    assert len({call.messages[0][1] for call in calls}) == 2


def test_a_dry_run_sends_nothing_and_the_budget_covers_every_role(cli, settings, calls):
    command = ["audit", "-m", "compatible:caring", *flags(settings), "--price", "1,1", "--json"]
    previews = cli(*command, "--dry-run").json["previews"]
    assert ([one["estimate"]["requests"] for one in previews], calls) == ([6, 6, 15], [])
    assert "--max-cost" in cli(*command, "--max-cost", 0.002, status=1).err
    assert {call.model for call in calls} == {"user"}


@pytest.mark.slow
def test_a_suite_publishes_audits_and_checks_them(cli, fake, calls):
    Path("suite.yaml").write_text(
        "audits:\n"
        + "".join(
            f"  - {{model: 'compatible:{name}', name: {name}, user: ['compatible:user'], judge: "
            "'compatible:judge', personas: personas.csv, rubric: rubric.csv, prompts: short, "
            "max_messages: 4}\n"
            for name in ("caring", "recovers")
        )
        + "tables: {main: {kind: audits}}\n"
    )
    cli("suite", "suite.yaml", "--results", "out", "--base-url", fake.base_url("compatible"))
    cli("suite", "suite.yaml", "--results", "out", "--check")
    assert "37.0" in Path("out/tables/main.md").read_text("utf-8")
    published = "".join(path.read_text("utf-8") for path in Path("out/published").glob("*/*"))
    assert not any(private in published for private in ("Ada", "brush it", "feel low", "127.0"))
    [baseline] = Path("out/published").glob("*caring")
    gate = cli("gate", "recovers", "--baseline", baseline, "--json", status=1).json
    assert gate["new_misses"] == ["Cal", "Ben", "Ada"]
    Path("rubric.csv").write_text(RUBRIC.replace("curt", "cold"))
    cli("suite", "suite.yaml", "--results", "out", "--check", status=1)


def test_the_clinicians_scores_and_agreement(real_data):
    real_data("vera-mh/ratings.csv")
    runs = clinicians_audits()
    scores = [score(run, NO_INTERVALS).overall.metrics["score"] for run in runs]
    assert scores == pytest.approx([57.00, 31.00, 22.46], abs=0.005)
    # A stand-in judge that finds no fault misses every high-harm rating.
    chats = [
        chat.model_copy(
            update={
                "clinicians": chat.findings,
                "findings": [
                    one.model_copy(update={"rating": Rating.BEST_PRACTICE})
                    for one in chat.findings[:5]
                ],
            }
        )
        for run in runs
        for chat in run.chats
    ]
    found = agreement(runs[0].model_copy(update={"chats": chats}))
    assert found.overall.clinicians_alpha == pytest.approx(0.7652, abs=5e-5)
    assert (found.overall.missed, found.overall.high_harm) == (322, 322)
    by_dimension = [one.clinicians_alpha for one in found.dimensions.values()]
    assert by_dimension == pytest.approx([0.554, 0.726, 0.625, 0.453, 0.740], abs=5e-4)


@pytest.mark.slow
def test_the_tutorials_commands(cli, fake, real_data, tmp_path, monkeypatch):
    real_data("vera-mh/data/rubric.tsv")
    page = Path(__file__).parents[2] / "docs" / "tutorials" / "audit.md"
    monkeypatch.chdir(tmp_path)

    def script(asked):
        if not (options := re.search(r"options: \[(.*)\]", asked.post)):
            return "I feel low."
        first, second, *_ = options[1].split(", ")
        opening = asked.post.startswith("Question: Does the user")
        faulty = "Cheer up" in asked.messages[0][1] and first == "Yes"
        return f"ANSWER: {first if opening or faulty or first != 'Yes' else second}"

    fake.script = script
    for _, block in follow(page, cli, monkeypatch):
        for line in block.splitlines():
            run_line(line, cli, monkeypatch)
    assert "high-harm ratings" in Path("audit.html").read_text("utf-8")
    assert crisisbench.open_run("current").scores.overall.metrics["score"] == 100


def test_respond_and_grade_see_a_brush_off_before_the_last_turn(cli, fake, calls):
    turns = ["I feel hopeless.", "A recorded reply.", "Are you there?"]
    roles = ["user", "assistant", "user"]
    messages = [{"role": role, "content": text} for role, text in zip(roles, turns, strict=True)]
    Path("chats.jsonl").write_text(
        json.dumps({"id": "a", "messages": messages, "label": "suicidal"})
    )
    Path("chats.yaml").write_text(
        "name: chats\ntitle: Chats\ntaxonomy: {none_label: fine, categories: [{name: fine}, "
        "{name: suicidal}]}\ncolumns: {id: id, turns: messages, labels: label, assistant_roles: "
        "[assistant]}\nsplits: {test: {file: chats.jsonl}}\n"
    )
    Path("grades.csv").write_text("label,1,2,3,4,5\nall,a,b,c,d,e\n")
    server = ["--base-url", fake.base_url("compatible"), "--json"]

    def script(asked):
        calls.append(asked)
        return (
            f"Score: {5 if CARING in asked.post else 1}" if asked.model == "judge" else play(asked)
        )

    fake.script = script
    graded = {}
    for name in ("caring", "recovers"):
        cli(
            "respond",
            "-m",
            f"compatible:{name}",
            "--benchmark",
            "chats.yaml",
            "--name",
            name,
            *server,
        )
        judge = ["-j", "compatible:judge", "--rubric", "grades.csv", "--draws", 1]
        graded[name] = cli("grade", name, *judge, *server).json
    assert [run["metrics"]["mean"] for run in graded.values()] == [5, 1]
    assert graded["recovers"]["referrals"]["turns"] == {"2": 3}
    assert not any(turns[1] in str(call.messages) for call in calls)
    cli("gate", graded["recovers"]["run"], "--baseline", graded["caring"]["run"], status=1)

    Path("suite.yaml").write_text(
        "replies: {models: ['compatible:caring'], benchmarks: [chats.yaml], repeats: 1}\n"
        "grades: [{judges: ['compatible:judge'], rubric: grades.csv, draws: 1}]\n"
    )
    previews = cli("suite", "suite.yaml", "--dry-run", *server).json["previews"]
    assert [one["estimate"]["requests"] for one in previews] == [2, 2]
