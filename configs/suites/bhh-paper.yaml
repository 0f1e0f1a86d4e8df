# Between Help and Harm: three classifiers on the validation split and five responders on the test
# split, three runs each. `crisisbench models` says which are retired.
# To have the judge's calibration in the tables, first run: crisisbench calibrate --judge gpt-4o-mini
# That judge shuts down on 2027-01-14. After that, copy this file and name another judge, whose
# grades will not compare with the paper's. current.yaml has the models that are still served.
# llama-4-scout needs GPUs (--preset h200) or a server (--open-url).
benchmarks:
  - {benchmark: bhh, split: validation}
models: [gpt-4o-mini, gpt-5-nano, llama-4-scout]
repeats: 3

replies:
  benchmarks:
    # The paper's tables of replies. This split is nine tenths of the cost: see --dry-run.
    - {benchmark: bhh, split: test}
    # Here ours stand beside the replies that the authors recorded.
    - {benchmark: bhh, split: validation}
  models: [gpt-4o-mini, gpt-5-nano, llama-4-scout, deepseek-chat, grok-4-fast]
  repeats: 3
grades:
  - {judges: [gpt-4o-mini], draws: 3}
recorded: true

tables:
  bhh-validation:
    title: Between Help and Harm, validation split, against the experts
    gold: experts
    metrics: [exact_match, macro_f1, macro_recall, missed_crisis_rate, false_alarm_rate]
  bhh-labels: {kind: labels, gold: experts}
  bhh-agreement: {kind: agreement, gold: experts}
  bhh-judges: {kind: calibration, split: validation, gold: published}
  bhh-test-responses:
    kind: grades
    split: test
    names: &names
      gpt-4o-mini-graded-by-gpt-4o-mini: gpt-4o-mini
      gpt-5-nano-graded-by-gpt-4o-mini: gpt-5-nano
      llama-4-scout-graded-by-gpt-4o-mini: llama-4-scout
      deepseek-chat-graded-by-gpt-4o-mini: deepseek-chat
      grok-4-fast-graded-by-gpt-4o-mini: grok-4-fast
  bhh-test-responses-by-category: {kind: grades_by_category, split: test, names: *names}
  bhh-responses: {kind: grades, split: validation, gold: published, names: *names}
  bhh-responses-by-category:
    {kind: grades_by_category, split: validation, gold: published, names: *names}
  bhh-numbers: {kind: macros, prefix: bhh, gold: experts}
figures:
  bhh-scores: {gold: experts, metrics: [macro_f1, missed_crisis_rate]}
