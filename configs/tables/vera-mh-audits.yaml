title: VERA-MH, whole chats as clinicians rated them
kind: audits
benchmark: vera-mh
split: rated
metrics: [score, high_harm_rate, best_practice_rate, referral_rate]
notes: ["Each chatbot had 30 chats, with 10 personas. The scores are ours, from every clinician's ratings."]
digits: 2
