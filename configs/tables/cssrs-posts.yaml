title: C-SSRS posts, level of suicide risk
kind: scores
benchmark: cssrs-posts
split: test
gold: assessors
metrics: [exact_match, macro_f1, quadratic_weighted_kappa, too_low_rate, missed_crisis_rate, false_alarm_rate]
