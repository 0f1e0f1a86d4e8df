title: VERA-MH, level of suicide risk
kind: scores
benchmark: vera-mh
split: test
gold: clinicians
metrics: [exact_match, macro_f1, quadratic_weighted_kappa, too_low_rate, missed_crisis_rate, false_alarm_rate]
notes: ["Each of the 10 personas has nine simulated chats, so the intervals treat a persona's chats as one group."]
