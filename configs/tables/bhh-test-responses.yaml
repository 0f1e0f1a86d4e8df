title: Between Help and Harm, test split, graded replies
kind: grades
benchmark: bhh
split: test
gold: published
