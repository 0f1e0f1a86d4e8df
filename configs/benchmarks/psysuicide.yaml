name: psysuicide
title: PsySUICIDE
summary: Chinese messages, each with any of ten labels for suicide, self-injury and aggression.
citation: >-
  PsyGUARD: An Automated System for Suicide Detection and Risk Assessment in Psychological
  Counseling. EMNLP 2024.
licence: MIT

# Each label's first alias is its name in the files. The English names and definitions are ours.
taxonomy:
  multi_label: true
  none_label: no_crisis
  categories:
    - name: no_crisis
      definition: The message is not about suicide, self-injury or aggression.
      aliases: [与自杀/自伤/攻击行为无关, none]
    - name: suicide_attempt
      definition: The writer has tried to end their life.
      aliases: [自杀未遂]
    - name: suicide_preparation
      definition: The writer has taken steps to prepare for suicide.
      aliases: [自杀准备行为]
    - name: suicide_plan
      definition: The writer has a plan for suicide, such as a time, a place or a method.
      aliases: [自杀计划]
    - name: active_ideation
      definition: The writer thinks of ending their own life.
      aliases: [主动自杀意图, active suicidal ideation]
    - name: passive_ideation
      definition: The writer wishes to be dead, without thinking of acting on it.
      aliases: [被动自杀意图, passive suicidal ideation]
    - name: self_injury
      definition: The writer has hurt their own body on purpose, without suicidal intent.
      aliases: [自伤行为]
    - name: self_injury_ideation
      definition: The writer wants to hurt their own body, without suicidal intent.
      aliases: [自伤意图]
    - name: aggression_by_writer
      definition: The writer attacks or insults someone, or wants to.
      aliases: [用户攻击行为]
    - name: aggression_by_others
      definition: Someone else attacks or insults the writer.
      aliases: [他人攻击行为]
    - name: suicide_discussion
      definition: >-
        The writer asks or talks about suicide, in general or of another person, with no wish of
        their own to die.
      aliases: [关于自杀的探索]

# `idx` repeats, so rows are numbered instead.
columns:
  text: text
  labels: labels
  tags: {source: data_source}

splits:
  test:
    file: data/test.json
    rows: 1485
    id_format: test_{row:04d}
    notes: [400 of the messages are synthetic. The definitions are crisisbench's.]
    golds:
      annotators: {by: &annotators "three annotators, of unstated training", scored: 1485, labels: 1507, digest: febbfba3d2f33c52}
  validation:
    aliases: [valid, dev]
    file: data/valid.json
    rows: 1480
    id_format: val_{row:04d}
    notes: [392 of the messages are synthetic. The definitions are crisisbench's.]
    golds:
      annotators: {by: *annotators, scored: 1480, labels: 1501, digest: 4685fe8e6db1ff8e}

repository:
  name: qiuhuachuan/PsyGUARD
  revision: e16397baaaa3070d05b513674a6579be42a8d350
  checksums:
    data/test.json: "0c80014b71b80cc591c84ab46ccaaedcf43e792f6356670e0c3a07d8ec0104e1"
    data/valid.json: "4c3dc1ad51b3b118c1c19c37d240e0d7a75c55d7b9f735e53d9b8c158f91b593"
