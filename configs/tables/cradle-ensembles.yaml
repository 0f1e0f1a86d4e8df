title: CRADLE Bench, test split, agreement within ensembles
kind: ensembles
benchmark: cradle
split: test
gold: clinicians
