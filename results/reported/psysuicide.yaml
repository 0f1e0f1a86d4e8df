# Figures that the paper reports. They are cited, not recomputed.
benchmark: psysuicide
split: test
source: PsyGUARD, EMNLP 2024, by way of a summary of the paper
caveat: The paper's model was fine-tuned on the training split.
rows:
  - name: RoBERTa-large, fine-tuned
    metrics: {exact_match: .9169, micro_f1: .9277, macro_f1: .6976}
