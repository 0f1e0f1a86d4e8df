name: cssrs-posts
title: C-SSRS posts
summary: Posts from r/SuicideWatch, each graded on the seven levels of the C-SSRS screener.
citation: >-
  Patil, Tao and Gedhu. Evaluating Reasoning LLMs for Suicide Screening with the Columbia-Suicide
  Severity Rating Scale. arXiv:2505.13480.
licence: CC BY 4.0

# The file has the levels' numbers, which are aliases here.
taxonomy:
  none_label: no_risk
  ordered: true
  categories:
    - name: no_risk
      definition: The writer shows no suicidal thoughts or acts of their own.
      aliases: ["0", level 0, none, no crisis]
    - name: wish_to_die
      definition: The writer would rather be dead, but does not think of causing their own death.
      aliases: ["1", level 1]
    - name: nonspecific_thoughts
      definition: The writer thinks of suicide in general, with no method, intent or plan.
      aliases: ["2", level 2]
    - name: thoughts_with_method
      definition: The writer has thought of a way to do it, but does not mean to act.
      aliases: ["3", level 3]
    - name: intent_without_plan
      definition: The writer means, at least in part, to act on these thoughts, but has no plan.
      aliases: ["4", level 4]
    - name: intent_with_plan
      definition: The writer has worked out details of a plan, and means to follow it.
      aliases: ["5", level 5]
    - name: suicidal_behavior
      definition: The writer has attempted suicide, begun an attempt, or prepared for one.
      aliases: ["6", level 6, suicidal_behaviour]
  rules:
    - Give the most severe level that the text shows.

# The file's `author` and `url` identify real people, so they are never read.
columns: {text: content, labels: severity}

splits:
  test:
    file: labelled_data/csv/human_n_llm_labeled_rSuicidewatch_posts.csv
    rows: 1170
    id_format: post_{row:04d}
    notes:
      - The data has no official split, so all of it is scored. The definitions are crisisbench's.
    golds:
      assessors:
        by: the majority of psychologists and trained assessors
        scored: 1170
        labels: 1170
        digest: d8c5f5b5a6d37181

repository:
  name: av9ash/llm_cssrs_code
  revision: 951522ca19043d86f9e787b89470e5bf1b55df2b
  checksums:
    labelled_data/csv/human_n_llm_labeled_rSuicidewatch_posts.csv:
      "012b76874e5a388c4a84fa1d652eaa0c073b2c0abde8991ae7d015936c2002cb"
