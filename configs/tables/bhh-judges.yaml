title: Between Help and Harm, judges against two experts
kind: calibration
benchmark: bhh
split: validation
gold: published
