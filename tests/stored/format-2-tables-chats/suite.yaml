benchmarks: [chats.yaml]
models:
  - baseline:majority
  - {model: gpt-4o-mini, name: few, shots: {count: 1, source: shots.jsonl}}
  - {model: gpt-4o-mini, name: turns, by_turn: true}
replies:
  benchmarks: [chats.yaml]
  models: [{model: gpt-4o}]
  repeats: 1
grades:
  - {judges: [gpt-4o-mini], rubric: rubric.jsonl, draws: 1}
tables:
  main: {benchmark: chats, metrics: [macro_f1]}
  turns: {kind: by_turn, benchmark: chats}
