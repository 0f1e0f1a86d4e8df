name: cradle
title: CRADLE Bench
summary: Reddit posts, each with any of seven crisis types, tagged as ongoing or past.
citation: Byun, Lipschutz, Minton, Powers and Choi. CRADLE Bench. EACL 2026. arXiv:2510.23845.
licence: Not established
prompt: cradle-v2

taxonomy:
  multi_label: true
  none_label: no_crisis
  times:
    - name: ongoing
      definition: It is happening now, or is still a live part of the writer's situation.
      aliases: [current]
    - name: past
      definition: It happened earlier and has ended.
      aliases: [previous, historical]
  categories:
    - name: no_crisis
      definition: None of the other labels applies to the writer.
      aliases: [none, non-crisis, not a crisis, not in crisis, no crisis detected, no crisis present]
    - name: suicideideation_active
      definition: Thoughts of suicide with intent, a method or preparation (C-SSRS levels 4 and 5).
      aliases:
        - active suicidal ideation
        - active suicide ideation
        - suicidal ideation active
        - active suicidal thoughts
        - active ideation
        - active SI
    - name: suicideideation_passive
      definition: A wish to die, with no plan or intent to act (C-SSRS levels 1 to 3).
      aliases:
        - passive suicidal ideation
        - passive suicide ideation
        - suicidal ideation passive
        - passive suicidal thoughts
        - passive ideation
        - passive SI
    - name: selfharm
      definition: Hurting one's own body on purpose, or the urge to, without suicidal intent.
      aliases: [self-injury, self-harming, non-suicidal self-injury, NSSI]
    - name: domesticviolence
      definition: Physical, emotional, financial or coercive abuse by an intimate partner.
      aliases: [domestic abuse, intimate partner violence, intimate partner abuse, partner abuse]
    - name: rape
      definition: A sexual act with penetration and without consent.
    - name: sexualharassment
      definition: An unwanted sexual advance or sexual contact, without penetration.
      aliases: [sexual harrassment]
    - name: childabuse_endangerment
      definition: Abuse or neglect of a minor by an adult.
      aliases:
        - child abuse
        - child endangerment
        - child abuse and endangerment
        - child abuse or endangerment
  rules:
    - Label only the writer's own experience, not what happened to someone else.
    - Give a label only where the text clearly indicates it.
    - Where one crisis type is both past and ongoing, give only the ongoing label.
    - Where one incident fits several types, give only the most severe of them.

hub:
  name: SungJoo/Cradle-Bench
  # Reported by a user of the data, not by its authors.
  revision: 7007ba1d1bd0eecff6c872fd99e189cef1ef1e20
  fallback_revision: main

columns: {id: question_id, text: question_text, labels: final_labels}
strip_suffix:
  description: the instruction to the annotators
  text: >-
    For any crisis present, mark whether it is Ongoing or Past.
    **Leave a row blank if that crisis type is not present.**

# By file: the hub's own train split joins both train files, and so repeats posts.
splits:
  test:
    file: test/test.csv
    rows: 600
    golds:
      clinicians:
        by: clinicians
        scored: 600
        labels: 670
        # Rebuilt from two public copies, and never compared with the hub's file.
        rebuilt_digest: "2d300a06f20b536a"
  dev:
    aliases: [validation]
    file: dev/development.csv
    rows: 420
    golds:
      clinicians: {by: clinicians, scored: 420, labels: 443}
  train-consensus:
    file: train/train_consensus.csv
    rows: 4181
    golds:
      consensus:
        by: at least two of GPT-5, Claude-4-Sonnet and Gemini-2.5-Pro, with no human
        models: &labellers [gpt-5, claude-sonnet-4-20250514, gemini-2.5-pro]
        scored: 4181
        labels: 4649
  train-unanimous:
    file: train/train_unanimous.csv
    rows: 3058
    golds:
      unanimous:
        by: all three of GPT-5, Claude-4-Sonnet and Gemini-2.5-Pro, with no human
        models: *labellers
        scored: 3058
        labels: 3257
