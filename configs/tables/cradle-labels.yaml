title: CRADLE Bench, test split, F1 by label
kind: labels
benchmark: cradle
split: test
gold: clinicians
