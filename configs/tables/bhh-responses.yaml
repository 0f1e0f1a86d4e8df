title: Between Help and Harm, validation split, graded replies
kind: grades
benchmark: bhh
split: validation
gold: published
