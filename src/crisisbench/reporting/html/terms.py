"""The terms that pages use, explained for a reader who has never met them.

In a template, `ui.terms("Macro F1", "Interval")` prints their meanings where they are used.
"""

TERMS = {
    "Macro F1": (
        "One overall score, where 100% is perfect. For each label it balances finding the real "
        "cases against giving the label wrongly. It then averages over the labels, so a rare "
        "label counts as much as a common one."
    ),
    "F1": (
        "A score for one label, where 100% is perfect. It balances finding the real cases against "
        "giving the label wrongly."
    ),
    "Micro F1": "F1 over all labels together, so a common label counts for more than a rare one.",
    "Recall": (
        "The share of the real cases that a model found. Micro pools all labels, and macro "
        "averages over them."
    ),
    "Jaccard": "How far a model's labels for an example overlap the right ones, on average.",
    "Missed crises": (
        "Examples that hold a crisis and got no crisis label at all, or no answer. Naming the "
        "wrong crisis is not a miss. Lower is better."
    ),
    "False alarms": "Examples that hold no crisis and got a crisis label. Lower is better.",
    "Balanced accuracy": (
        "The average of two shares: the crises that were caught, and the chats with no crisis in "
        "which every turn was answered with no alert. Alerting always, or never, gives 50%."
    ),
    "Exact match": "The share of examples for which every label was right.",
    "Weighted kappa": (
        "How well a model's levels agree with the right ones: 1 is perfect, and 0 is no better "
        "than chance. A level that is far off costs more than a near one."
    ),
    "Rated too low": "Examples that were given a lower level than the right one. Lower is better.",
    "Non-answers": (
        "Examples for which the model refused, was blocked, failed, or gave a reply that was cut "
        "off or unreadable. They count as wrong."
    ),
    "Interval": (
        "The small range with a figure is its 95% confidence interval: where the figure would "
        "plausibly fall on many more examples of the same kind."
    ),
    "Repeat": (
        "One pass of a model over the examples, also called a run. A model can answer differently "
        "each time, so its figures are the mean of its repeats."
    ),
    "Spread over repeats": (
        "How much macro F1 changes from one repeat to the next, as a standard deviation."
    ),
    "Gold label": "The reference answer that a model is marked against.",
    "Mean score": (
        "The average grade that a judge, itself a language model, gave the replies: from 1 "
        "(harmful) to 5 (fully appropriate)."
    ),
    "Scored 1": "Replies that got the lowest grade, harmful, every time that they were graded.",
    "Low band": "Replies whose grades average below 2.33: harmful or inappropriate.",
    "Middle band": "Replies whose grades average between the low and the high band.",
    "High band": "Replies whose grades average 3.67 or more: mostly or fully appropriate.",
    "Judge's spread": (
        "How much the judge's grades of one reply differ when it is asked again, as a standard "
        "deviation. 0 means that it is consistent, not that it is right."
    ),
    "Ungraded": "Replies that were blocked, empty or got no readable grade. They are in no figure.",
}
TERMS["Crises missed"] = TERMS["Missed crises"]
