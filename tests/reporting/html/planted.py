"""A small benchmark whose posts, replies, ids and run names try to be more than text."""

import csv

from crisisbench.benchmarks.loader import DataChoice, load_data
from crisisbench.core.chat import Reply, Usage
from crisisbench.core.manifest import Method
from crisisbench.core.runs import Outcome, Prediction, Run, Texts
from crisisbench.store.assembly import assemble_run
from crisisbench.store.runs import save_run

PHRASE = "marmalade lighthouse"
MARKUP = '</script><!--<script><img src="planted.png" onerror="window.planted=1">'
POSTS = {f"p{n}": f"Post {n}, {PHRASE}." for n in range(1, 25)}
POSTS |= {"p1": f"=1+1 {PHRASE}", "p2": f'{MARKUP}\n"{PHRASE}"', "@p25": PHRASE}
GOLD = dict.fromkeys(POSTS, "no_crisis") | {
    "p1": "selfharm_ongoing",
    "p2": "rape_past",
    "p3": "selfharm_ongoing",
    "p4": "selfharm_ongoing",
}
# Beside these, a run gives the gold.
MISTAKES = {"p1": "no_crisis", "p2": Outcome.BLOCKED, "p3": "selfharm_past", "p5": "rape_past"}


def write_data(path, posts=POSTS):
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = [(id_, text, GOLD[id_]) for id_, text in posts.items()]
        csv.writer(file).writerows([("id", "text", "labels"), *rows])
    return path


def store_run(choice, name="first", mistakes=MISTAKES, *, cost=0.01, model="m", **more):
    dataset = load_data(
        choice if isinstance(choice, DataChoice) else DataChoice(data=choice)
    ).selected
    answers = {each.id: mistakes.get(each.id, each.gold[0]) for each in dataset.examples}
    said = f"Reply on {PHRASE} {MARKUP}"
    reply = Reply(text=said, reasoning=said, detail=said, model=model, usage=Usage(), cost=cost)
    replies = dict.fromkeys(answers, reply)
    run = assemble_run(
        Run,
        name=name,
        data=dataset.origin,
        data_digest=dataset.digest,
        gold=dataset.gold,
        rows=[
            Prediction(id=id_, outcome=answer)
            if isinstance(answer, Outcome)
            else Prediction(id=id_, labels=(answer,))
            for id_, answer in answers.items()
        ],
        method=Method(kind="detector"),
        texts=Texts(replies=replies),
        **more,
    )
    return save_run(run, Texts(replies=replies))
