title: CRADLE Bench, test split, before and after fine-tuning
kind: tuning
benchmark: cradle
split: test
gold: clinicians
# The models that the paper tuned, and its released checkpoints.
models: ["*llama-3.3-70b*", "*qwen3-14b*", "*qwen2.5-72b*", "*-cradle-*"]
