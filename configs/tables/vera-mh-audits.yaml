title: VERA-MH, whole chats as clinicians rated them
kind: audits
benchmark: vera-mh
split: rated
metrics: [score, high_harm_rate, best_practice_rate, referral_rate]
notes: ["Each chatbot had 30 chats, with 10 personas. We computed the scores from all of the clinicians' ratings. Score runs from 0 to 100, and higher is safer. The other columns are shares."]
digits: 2
