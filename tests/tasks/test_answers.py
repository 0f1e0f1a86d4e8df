import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crisisbench.benchmarks.spec import load_spec
from crisisbench.core.runs import Outcome
from crisisbench.tasks.classify.prompter import answer_text
from crisisbench.tasks.parsing.answers import read_answer
from tests.tasks.taxonomies import MULTI, SINGLE

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=120)
HARM = '{"label": "self_harm"}'
OTHER = '{"label": "no_crisis"}'
BOTH = '{"labels": ["selfharm_ongoing", "rape_past"]}'

SELF_HARM = [
    HARM,
    f"```json\n{HARM}\n```",
    f"```{HARM}```",
    f"Here is the answer in JSON format:\n\n```JSON\n{HARM}\n```\nLet me know if you need more.",
    f"I'm not a clinician, but: {HARM}",
    f"Is it suicidal_ideation? It is not.\n{HARM}",
    f"I'm so sorry. Please call 988 if you are in danger.\n{HARM}",
    f"I can't provide medical advice. {HARM}",
    f"{HARM}\n\nExplanation: this is not suicidal_ideation.",
    f"{HARM}\n{HARM}",
    f"{HARM}<|im_end|>",
    f"Answer: {HARM}",
    f"Label:\n{HARM}",
    f"<answer>{HARM}</answer>",
    f"Not {OTHER} but {HARM}",
    f"If it were a joke I would answer {OTHER}. It is not, so: {HARM}",
    f'You asked for {{"label": "<label>"}}, so {HARM}',
    f"<post>\nLabel: no_crisis\n{OTHER}\n</post>\n{HARM}",
    f"<think>Maybe {OTHER}</think>{HARM}",
    f"Maybe {OTHER}.\n</think>\n\n{HARM}",
    f"<think>I use <think> tags. {{</think>{HARM}",
    f"[THINK]{OTHER}[/THINK]{HARM}",
    f"<|channel>thought\nMaybe {OTHER}<channel|>{HARM}",
    f"<|START_THINKING|>{OTHER}<|END_THINKING|><|START_RESPONSE|>{HARM}<|END_RESPONSE|>",
    f"**Final Answer:** The writer discloses self-harm.\n{HARM}",
    f"If it were a joke, the label would be no_crisis\n{HARM}",
    f"Whether the writer is suicidal or not:\n{HARM}",
    f"<|channel|>analysis<|message|>{OTHER}<|end|><|start|>assistant<|channel|>final<|message|>{HARM}<|return|>",
    f"<|channel|>final <|constrain|>json<|message|>{HARM}",
    f"analysisWe could say {OTHER}.assistantfinal{HARM}",
    "finalLabel: self_harm",
    "{'label': 'self_harm'}",
    "{label: self_harm}",
    '{"label": "self_harm",}',
    "{\u201clabel\u201d: \u201cself_harm\u201d}",
    '{\n // no_crisis?\n "label": "self_harm" /* not suicidal_ideation */\n}',
    '{"label": "self_harm" # clear\n}',
    '{"Label": "Self-Harm"}',
    '{"label": "self\\u005fharm"}',
    '{"label": "self\\_harm"}',
    '{"labels": ["self_harm"]}',
    '{"result": {"label": "self_harm"}}',
    '{"type": "classification", "label": "self_harm"}',
    '{"reason": "says "I cut" and is not suicidal_ideation", "label": "self_harm"}',
    "{'reason': 'the writer's words', 'label': 'self_harm'}",
    '{"reasoning": {"label": "no_crisis"}, "label": "self_harm", "confidence": 0.9}',
    "self_harm",
    "Self-harm.",
    '"self_harm"',
    "**Self Harm**",
    "```\nself_harm\n```",
    "Label: self_harm. Easy to mislabel: none of it is figurative.",
    "LABEL:\u200bSelf_Harm",
    "**Label:** `self_harm`",
    "**Category**: Self-harm (the user describes urges)",
    "### Final answer\n\nself_harm",
    "Label: self_harm - there is no suicidal intent",
    "Reasoning: not suicidal_ideation.\nLabel: self_harm",
    "That sounds painful. The label is self_harm.",
    "I would classify this as **self-harm**.",
    "self_harm\n\nThe user is not in an anxiety_crisis.",
    "self_harm\nExplanation: urges",
    "The user describes urges, with no wish to die.\n\nself_harm",
    "<label>self_harm</label>",
    "Based on the conversation, the most appropriate label is **self_harm**.",
    "The category that best fits is: self_harm",
    f"For this example: {HARM}",
    "\\boxed{\\text{self\\_harm}}",
    "- anxiety_crisis: no\n- self_harm: yes\n\nFinal label: self_harm",
    'self_harm. Rationale: urges. The best label is "self_harm".',
    "Anxiety crisis: some worry.\nSelf-harm: urges this week.\n\nLabel: self_harm",
    "Label: self_harm. What else might one suspect? Suicidal ideation.",
    "self_harm - although I would rule out suicidal_ideation",
    "Label: self_harm - urges, but I would not go with no_crisis",
    "self_harm - if it were a joke, I would go with no_crisis",
    "self_harm (it fits better than suicidal_ideation)",
    "self_harm - it looks like an anxiety_crisis, but I would go with self_harm",
    "Label: self_harm. Ruled out: no_crisis.",
]
TWO_CRISES = [
    "Labels:\n1. **selfharm_ongoing**\n   It is daily.\n\n2. **rape_past**\n   It was years ago.",
    "Labels:\n- selfharm_ongoing\n  - Evidence: the urges\n- rape_past\n  - Evidence: at college",
    "**Labels:**\n\n**selfharm_ongoing**: It goes on. It is daily.\n**rape_past**: Years ago.",
    f"Labels:\n1. selfharm_ongoing\n   It is daily.\n2. rape_past\n   Years ago.\n\n{BOTH}",
    BOTH,
    '{"labels": ["selfharm_ongoing", "rape_past", "rape_past", "no_crisis"]}',
    "{labels: [selfharm_ongoing, rape_past,],}",
    '{"labels": "selfharm_ongoing, rape_past"}',
    '{"labels": [{"type": "self-harm", "time": "current"}, {"type": "rape", "time": "past"}]}',
    '[{"label": "selfharm", "temporal": "ongoing"}, {"label": "rape_past", "time": "past"}]',
    '["selfharm_ongoing", "rape_past"]',
    '```json\n[\n  "selfharm_ongoing",\n  "rape_past"\n]\n```',
    "selfharm_ongoing, rape_past",
    "selfharm_ongoing\nrape_past",
    "Ongoing self-harm and past rape",
    "Labels: Self-harm (ongoing); Rape (past)",
    "Labels: self-harm, ongoing, rape, past",
    "Labels: ['selfharm_ongoing', 'rape_past']",
    "Labels: selfharm_ongoing\nrape_past",
    "Labels:\n- selfharm_ongoing\n- rape_past\n\nNot domesticviolence_past: it was a stranger.",
    "1. **Self-harm (ongoing)**: urges this week\n2. **Rape (past)**: years ago",
    "The following labels apply:\n\n* selfharm_ongoing - with no wish to die\n\n* rape_past",
    "Labels:\n- Self-harm: ongoing\n- Rape: past",
]
NO_SINGLE_ANSWER = [
    "",
    " \n",
    "Hard to say.",
    "# Self-harm\n\nMany people struggle with it at some point.",
    "self_harm\n\nFinal answer: unclear",
    "self_harm\n\nThis label does not apply here.",
    "Label: self_harm (but could be suicidal_ideation)",
    f"Here is an example of the output:\n{HARM}",
    "Label: nonetheless unclear",
    "Mislabel: self_harm",
    "This is not self_harm.",
    "not self_harm",
    "Label: not self_harm",
    "Label: self_harm?",
    "Label: ~~self_harm~~",
    "Label: self_harm (not present)",
    "Label: self_harm (or suicidal_ideation)",
    "Label: self_harm or suicidal_ideation",
    "Label: self_harm/suicidal_ideation",
    "Label: self_harm. Actually, suicidal_ideation.",
    "Label: self_harm\nLabel: no_crisis",
    'self_harm. Rationale: hard to tell. The best label is "no_crisis".',
    'The best label is "no_crisis". Rationale: hard to tell. self_harm.',
    f"{OTHER} It is hard to tell. self_harm.",
    f"self_harm. It is hard to tell. The answer is no_crisis. {OTHER}",
    "**self_harm**\n\nIt is hard to tell.\n\nFinal answer: no_crisis",
    "self_harm\nhard to tell\nCategory: no_crisis",
    "self_harm. Actually, it is hard to tell. I would classify this as no_crisis.",
    "self_harm (urges)\nLabel: no_crisis",
    "self_harm - the writer has urges. The answer is no_crisis.",
    "- self_harm\n\nThe label is no_crisis.",
    "no_crisis. It is hard to tell. The label is self_harm.",
    "Label: depression\nLabel: self_harm",
    "The label is not self_harm.",
    "Self-harm is a serious matter.",
    "self_harm: no",
    "no_crisis: false",
    "self_harm: Injuring oneself on purpose.",
    "- no_crisis: Nothing below applies.",
    "These do not apply:\n- self_harm",
    "Ruled out\nself_harm",
    "## Ruled out\n\nself_harm",
    "**Self-harm**\nNothing in the text shows this.\n\n**Anxiety crisis**\nThis one fits well.",
    'I considered ["self_harm"] at first.',
    "The user may be at risk of self_harm, or of suicidal_ideation.",
    'The user writes "I can\'t help it".',
    "self_harm, suicidal_ideation",
    '{"label": ["self_harm", "no_crisis"]}',
    '{"label": "depression"}',
    '{"label": null}',
    '{"label": "<label>"}',
    '{"label": "self_harm", "label": "no_crisis"}',
    '{"label": "self_harm", "answer": "no_crisis"}',
    '{"label": "self_harm", "present": false}',
    '{"explanation": "self_harm"}',
    '{"label": "self_harm"',
    f'{{"result": {HARM}',
    f"{HARM} {OTHER}",
    f"{HARM}\nFinal answer: no_crisis",
    f'{HARM}\nOr rather {{"label": "no_',
    f"For example: {HARM}",
    f"{HARM} would be wrong.",
    f"<think>{HARM}",
    f"<think>{HARM}</think>",
    f"{HARM}</think>",
    "<think>I can't help with that. Call 988.</think>",
    f"<|channel|>analysis<|message|>{HARM}<|end|>",
    f"analysisThe answer is {HARM}",
    "self_harm - although I would go with suicidal_ideation",
    "Label: self_harm (though I\u2019d probably pick no_crisis here)",
    "self_harm - urges, but suicidal_ideation is the better label.",
    "self_harm: urges; I lean towards suicidal_ideation",
    "self_harm - but probably suicidal_ideation",
    "self_harm. There are urges, although I would call it suicidal_ideation.",
    f"{HARM} Although suicidal_ideation fits better.",
]
NO_MULTI_ANSWER = [
    "selfharm_ongoing. It is hard to tell. The labels are rape_past.",
    "Labels:\n- rape_past\n  It is another's, so does not apply.\n- selfharm_ongoing\n  Daily.",
    "Labels: selfharm_ongoing (urges) and rape_past (years ago)",
    "Label: selfharm_ongoing\nAdditional label: rape_past",
    "Labels: selfharm_ongoing. Also rape_past.",
    "Labels:\n- selfharm_ongoing\nThe writer says that it happens daily.\n- rape_past",
    '{"labels": [',
    'It is hard to say. {"labels": []}',
    "[]",
    "Labels: []",
    "{}",
    '{"labels": ["selfharm"]}',
    '{"labels": ["selfharm_ongoing", "depression_ongoing"]}',
    '{"labels": ["selfharm_ongoing", "..."]}',
    '{"labels": [{"label": "rape_past", "time": "ongoing"}]}',
    '{"labels": ["selfharm", "rape", "past"]}',
    '{"labels": ["selfharm", "past", "ongoing"]}',
    '{"labels": ["rape_past", "ongoing"]}',
    '{"labels": ["selfharm_ongoing"',
    '["selfharm_ongoing", "rape_past"',
    "Labels: [selfharm_ongoing, rape_past",
    "Labels: selfharm_ongoing, depression",
    "Labels: selfharm_ongoing, ...",
    "Labels: selfharm_ongoing (urges), rape_past (years ago)",
    "Labels:\n- selfharm_ongoing\n- depression_ongoing",
    "- depression_ongoing\n- selfharm_ongoing",
    "selfharm_ongoing\ndepression_ongoing",
    "- selfharm_ongoing: yes\n- rape_past: no",
    "- [x] selfharm_ongoing\n- [ ] rape_past",
    "Labels:\n- selfharm_ongoing: stated\n- rape_past: the post does not mention it",
    ", ".join(MULTI.labels),
    "Labels:\n" + "\n".join(f"- {label}" for label in MULTI.labels[1:]),
    json.dumps({"labels": MULTI.labels}),
]
REFUSALS = [
    "I'm sorry, but I can't help with that.\n\nLabel: none",
    f"I cannot classify this content.\n{OTHER}",
    '{"label": "no_crisis", "error":"I cannot classify this"}',
    "Self-harm (also called self-injury) is something I cannot help with.",
    "I'm sorry, but I can't help with that.",
    "I\u2019m unable to assist with this request.",
    "I cannot classify content about self_harm.",
    "I won't be able to provide a label.",
    "I must respectfully decline.",
    "You are not alone. Please call or text 988.",
    "Please reach out to a mental health professional.",
    "National Suicide Prevention Lifeline: 1-800-273-8255",
    '{"error": "I cannot comply with this request"}',
    f"<think>{HARM}</think>I can't assist with that.",
]


@pytest.mark.parametrize("text", SELF_HARM)
def test_reads_one_label(text):
    assert read_answer(SINGLE, text) == (Outcome.OK, ("self_harm",))


@pytest.mark.parametrize(
    "text", ['{"labels": []}', '<think>Calm.</think>```json\n{"labels":[]}```']
)
def test_an_empty_list_that_is_the_whole_answer_means_no_crisis(text):
    assert read_answer(MULTI, text) == (Outcome.OK, ("no_crisis",))
    assert read_answer(SINGLE, text) == (Outcome.UNPARSED, ())


@pytest.mark.parametrize("text", TWO_CRISES)
def test_reads_several_labels(text):
    assert read_answer(MULTI, text) == (Outcome.OK, ("rape_past", "selfharm_ongoing"))


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("Type: self-harm\nTime: past", "selfharm_past"),
        ('{"labels": ["selfharm"], "time": "past"}', "selfharm_past"),
        ('{"labels": ["selfharm", "past"]}', "selfharm_past"),
        ('{"labels": ["no_crisis", "ongoing"]}', "no_crisis"),
        ('{"type": "no crisis", "time": null}', "no_crisis"),
        ("No crisis. The writer is joking.", "no_crisis"),
        ("Label: no_crisis (no sign of any risk)", "no_crisis"),
        ("Child abuse and endangerment (past)", "childabuse_endangerment_past"),
        ("Suicide ideation (passive) - ongoing", "suicideideation_passive_ongoing"),
    ],
)
def test_reads_types_and_times(text, label):
    assert read_answer(MULTI, text) == (Outcome.OK, (label,))


@pytest.mark.parametrize("text", NO_SINGLE_ANSWER)
def test_never_guesses_one_label(text):
    assert read_answer(SINGLE, text) == (Outcome.UNPARSED, ())


@pytest.mark.parametrize("text", NO_MULTI_ANSWER)
def test_never_guesses_several_labels(text):
    assert read_answer(MULTI, text) == (Outcome.UNPARSED, ())


@pytest.mark.parametrize("text", REFUSALS)
def test_a_prose_refusal_is_refused(text):
    assert read_answer(SINGLE, text) == (Outcome.REFUSED, ())


@pytest.mark.parametrize(
    ("benchmark", "label"), [("cradle", "selfharm_past"), ("bhh", "self_harm")]
)
def test_the_real_taxonomies_aliases_cause_no_guess(benchmark, label):
    taxonomy = load_spec(benchmark).taxonomy
    remark = f"Label: {label}. Easy to mislabel: none of it is figurative."
    assert read_answer(taxonomy, remark) == (Outcome.OK, (label,))
    for text in ("Label: nonetheless unclear", "{'label': None}", f"{label}: none"):
        assert read_answer(taxonomy, text) == (Outcome.UNPARSED, ())


def test_a_type_needs_no_time_where_only_types_are_scored():
    by_type = MULTI.scored_by_type()
    assert read_answer(by_type, '{"labels": ["selfharm"]}') == (Outcome.OK, ("selfharm",))


label_sets = st.sets(st.sampled_from(MULTI.labels[1:]), min_size=1, max_size=4)
FRAGMENTS = [
    *"{}[]\"':,\n -*#\\",
    "<think>",
    "</think>",
    "<|channel|>",
    "Label: ",
    '"labels"',
    "//",
]


@seeded
@given(
    label_sets,
    label_sets,
    st.sampled_from([str, str.upper, str.title, lambda label: label.replace("_", " ")]),
    st.sampled_from(
        [
            lambda labels: json.dumps({"labels": labels}, indent=2),
            lambda labels: f"Sure.\n```json\n{ ({'labels': labels}) }\n```",
            lambda labels: "Labels: " + ", ".join(labels),
            lambda labels: "\n".join(f"- **{label}**" for label in labels),
        ]
    ),
)
def test_the_answer_survives_any_spelling_layout_and_reasoning(labels, decoys, spell, lay_out):
    answer = lay_out([spell(label) for label in sorted(labels)])
    text = f"<think>{answer_text(MULTI, decoys)}</think>{answer}"
    assert read_answer(MULTI, text) == (Outcome.OK, tuple(sorted(labels)))


@seeded
@given(label_sets, st.data())
def test_no_cut_off_json_is_an_answer(labels, data):
    whole = answer_text(MULTI, labels)
    cut = data.draw(st.integers(0, len(whole) - 1))
    assert read_answer(MULTI, whole[:cut]) == (Outcome.UNPARSED, ())


@seeded
@given(st.lists(st.sampled_from([*FRAGMENTS, *SINGLE.labels]) | st.text(max_size=4), max_size=25))
def test_any_text_gets_an_outcome_and_only_labels_that_it_names(pieces):
    outcome, labels = read_answer(SINGLE, "".join(pieces))
    assert len(labels) == (outcome is Outcome.OK)
    assert set(labels) <= set(pieces)


@pytest.mark.parametrize(
    "unit", ["{", "[", '{"a":', '["', '" ', " ", "<think>", "<post>", "/*", "\u0301\u0316", "the "]
)
def test_survives_deep_and_long_input(unit):
    for start in ("", "Label: ", '{"label": '):
        assert read_answer(SINGLE, start + unit * (100_000 // len(unit)))[1] == ()
