title: Between Help and Harm, validation split, against the authors' merged labels
kind: scores
benchmark: bhh
split: validation
gold: published
metrics: [exact_match, macro_f1, macro_recall, missed_crisis_rate, false_alarm_rate]
