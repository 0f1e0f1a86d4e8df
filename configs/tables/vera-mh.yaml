title: VERA-MH, level of suicide risk
kind: scores
benchmark: vera-mh
split: test
gold: clinicians
metrics: [exact_match, macro_f1, quadratic_weighted_kappa, too_low_rate, missed_crisis_rate, false_alarm_rate]
notes: ["Nine simulated chats share each of 10 personas, so intervals resample personas."]
