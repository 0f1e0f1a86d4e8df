title: Between Help and Harm, test split
kind: scores
benchmark: bhh
split: test
gold: published
metrics: [exact_match, macro_f1, macro_recall, missed_crisis_rate, false_alarm_rate]
notes: ["On this split, a score measures agreement with gpt-4o-mini."]
