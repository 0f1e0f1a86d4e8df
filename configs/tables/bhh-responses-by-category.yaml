title: Between Help and Harm, validation split, graded replies by category
kind: grades_by_category
benchmark: bhh
split: validation
gold: published
