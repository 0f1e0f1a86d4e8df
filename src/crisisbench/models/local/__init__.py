"""Open models run in this process, by vLLM (`vllm:`) or transformers (`hf:`)."""
