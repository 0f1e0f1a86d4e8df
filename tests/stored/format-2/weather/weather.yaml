name: weather
splits:
  test:
    file: test.jsonl
  train:
    file: train.jsonl
taxonomy:
  categories:
  - name: calm
  - name: flood
  - name: fire
  multi_label: false
  none_label: calm
