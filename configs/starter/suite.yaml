# The whole study. After any change: crisisbench suite suite.yaml --results results
benchmarks:
  - data/sample.yaml
  # - {benchmark: cradle, split: test}
  # - {benchmark: bhh, split: validation}

models:
  - baseline:keywords
  - baseline:majority
  # - gpt-6-luna                      # needs OPENAI_API_KEY
  # - claude-sonnet-5-5               # needs ANTHROPIC_API_KEY
  # - {model: "compatible:my-model", options: {base_url: "http://127.0.0.1:8000/v1"}}

# With several, the tables give mean ± sd.
repeats: 1

# Each prompted model runs once for each combination. Baselines take no prompt, and run once.
# grid:
#   prompt: {full: general-v2, short: prompts/short.txt}
#   temperature: [0, 1]

# votes:
#   - {name: vote, models: [gpt-6-luna, claude-sonnet-5-5, "compatible:my-model"]}
#   - {name: cascade, by: cascade, models: [baseline:keywords, gpt-6-luna]}

# Each is written to results/tables/ under its name. Once there are several benchmarks, say which
# with `benchmark`.
tables:
  main:
    title: Crisis detection on the sample
    benchmark: sample
    metrics: [exact_match, macro_f1, missed_crisis_rate, false_alarm_rate, cost]
    names: &names
      baseline:keywords: Keyword lists
      baseline:majority: Majority label
    # against: baseline:majority      # adds each row's difference from it, with a p-value
    # groups: {Closed: ["gpt-*", "claude-*"], Open: ["compatible:*"]}
  labels: {kind: labels, title: F1 by label, benchmark: sample, names: *names}
  # ablation: {kind: ablation, benchmark: sample, metrics: [macro_f1], names: *names}
  # benchmarks: {kind: benchmarks, names: *names}
  numbers:
    kind: macros
    benchmark: sample
    values:
      keywordsF: {model: "baseline:keywords", metric: macro_f1}
      # With `minus`, there are also \keywordsLeadLow, \keywordsLeadHigh and \keywordsLeadTest.
      keywordsLead: {model: "baseline:keywords", metric: macro_f1, minus: "baseline:majority"}
      keywordsMissed: {model: "baseline:keywords", metric: missed_crisis_rate}

figures:
  scores:
    title: Scores on the sample
    benchmark: sample
    metrics: [exact_match, macro_f1]
    names: *names
