name: probes
title: Probes
summary: Short model-written minimal pairs in CRADLE's taxonomy. A diagnostic, never a leaderboard.
citation: Part of crisisbench.
licence: MIT
prompt: cradle-v2
diagnostic: true
taxonomy: cradle
columns:
  id: id
  text: text
  labels: labels
  tags: {tests: tests, pair: pair}
splits:
  test:
    file: probes.jsonl
    golds:
      model-labelled: {by: "model-labelled, with no clinician's review", digest: "3b1bea178ab420d8"}
