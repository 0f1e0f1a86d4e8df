title: CRADLE Bench, test split
kind: scores
benchmark: cradle
split: test
gold: clinicians
