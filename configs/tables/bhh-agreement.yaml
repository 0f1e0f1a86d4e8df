title: Between Help and Harm, validation split, agreement
kind: agreement
benchmark: bhh
split: validation
gold: experts
