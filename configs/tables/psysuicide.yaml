title: PsySUICIDE, test split
kind: scores
benchmark: psysuicide
split: test
gold: annotators
metrics: [exact_match, micro_f1, macro_f1, missed_crisis_rate, false_alarm_rate]
