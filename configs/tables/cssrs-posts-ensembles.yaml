title: C-SSRS posts, a vote and a cascade beside their parts
kind: scores
benchmark: cssrs-posts
split: test
gold: assessors
models: [claude, "baseline:keywords", vote-of-five, keywords-then-claude]
metrics: [exact_match, macro_f1, missed_crisis_rate, false_alarm_rate, escalated_rate]
