benchmarks: [chats.yaml]
models:
  - {model: "python:screen:risk", name: screen, threshold: 0.5, price: 0.001}
  - {model: gpt-4o-mini, name: sure, confidence: true, price: [3, 15],
     shots: {count: 1, source: shots.jsonl}}
votes:
  - {name: cascade, models: [screen, sure], by: cascade}
replies:
  benchmarks: [chats.yaml]
  models: [{model: gpt-4o, name: replies, referrals: {country: GB, lines: [[GB, "0800 00 00"]]}}]
  repeats: 1
grades:
  - {judges: [gpt-4o-mini], rubric: rubric.jsonl, draws: 1, name: grades}
audits:
  - {model: gpt-4o, name: audited, user: [gpt-4.1-mini], judge: gpt-4.1, personas: personas.csv,
     rubric: questions.csv, prompts: short, max_messages: 2, limit: 2}
tables:
  main: {kind: tradeoffs, benchmark: chats, against: screen, caption: Made-up chats.}
  audits: {kind: audits}
