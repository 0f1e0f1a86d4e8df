# Short names for the papers' models and their successors. A model that is not listed here works
# too, as provider:model. What each hosted family accepts is in sampling.yaml.
#
#   papers       the benchmarks whose papers used it
#   shutdown     the provider's announced date; requests are still sent after it. Once a model has
#                one, a test fails any example in the docs, help or starter that names it
#   answered_by  the model that the provider is known to answer with in its place
#   presets      vLLM settings by GPU: a6000 has 48 GB, h200 141 GB. They are worked out from the
#                size of the weights, and have not been run on those GPUs.

models:
  # OpenAI
  - {name: gpt-5, provider: openai, papers: [cradle], shutdown: 2026-12-11, successor: gpt-6.2-sol}
  - {name: gpt-5-mini, provider: openai, shutdown: 2026-12-11, successor: gpt-6.1-terra}
  - {name: gpt-5-nano, provider: openai, papers: [bhh], shutdown: 2026-12-11, successor: gpt-6-luna}
  - {name: gpt-4o-mini, provider: openai, papers: [bhh], shutdown: 2027-01-14, successor: gpt-6-luna}
  - {name: gpt-4o, provider: openai, shutdown: 2027-01-14, successor: gpt-6.1-terra}
  - {name: gpt-4.1, provider: openai, shutdown: 2027-01-14, successor: gpt-6.1-terra}
  - {name: o3, provider: openai, shutdown: 2026-12-11, successor: gpt-6.2-sol}
  - {name: gpt-6.2-sol, provider: openai}
  - {name: gpt-6.1-terra, provider: openai}
  - {name: gpt-6-luna, provider: openai}

  # Anthropic
  - name: claude-sonnet-4
    aliases: [claude-4-sonnet]
    provider: anthropic
    model: claude-sonnet-4-20250514
    papers: [cradle]
    shutdown: 2026-06-15
    successor: claude-sonnet-5-6
  # genai-prices 0.4.0 has no price for the two 5-6 models, so --max-cost needs their --price.
  - {name: claude-sonnet-5-6, provider: anthropic}
  - {name: claude-sonnet-4-6, provider: anthropic}
  - {name: claude-sonnet-5-5, provider: anthropic}
  - {name: claude-opus-5-6, provider: anthropic}
  - {name: claude-haiku-5-5, provider: anthropic}

  # Google
  - name: gemini-2.5-pro
    provider: google
    papers: [cradle]
    shutdown: 2026-12-01
    answered_by: gemini-3.8-flash
    successor: gemini-4-argon
  - {name: gemini-2.5-flash, provider: google, answered_by: gemini-3.5-flash-lite, successor: gemini-3.8-flash}
  - {name: gemini-3.5-flash, provider: google, answered_by: gemini-3.6-flash, successor: gemini-3.8-flash}
  - {name: gemini-3.7-flash, provider: google, answered_by: gemini-3.8-flash, successor: gemini-3.8-flash}
  - {name: gemini-4-argon, provider: google}
  - {name: gemini-3.8-flash, provider: google}

  # Other hosted APIs. Each key goes to the address beside it and nowhere else.
  - name: deepseek-chat
    <<: &deepseek {provider: compatible, base_url: "https://api.deepseek.com", api_key_env: DEEPSEEK_API_KEY}
    papers: [bhh]
    # Second-hand: this date was not confirmed on DeepSeek's own pages.
    shutdown: 2026-07-24
    successor: deepseek-v4-flash
  - {name: deepseek-v4-flash, <<: *deepseek}
  - name: grok-4-fast
    <<: &xai {provider: compatible, base_url: "https://api.x.ai/v1", api_key_env: XAI_API_KEY}
    model: grok-4-fast-non-reasoning
    papers: [bhh]
    # From docs.x.ai/developers/migration/may-15-retirement.
    shutdown: 2026-05-15
    answered_by: grok-4.3
    successor: grok-4.7
  - {name: grok-4.3, <<: *xai}
  - {name: grok-4.7, <<: *xai}

  # Open weights
  - name: gpt-oss-20b
    provider: vllm
    model: openai/gpt-oss-20b
    presets: &up-to-40-gb {a6000: {tensor_parallel_size: 1}, h200: {tensor_parallel_size: 1}}
  - name: gpt-oss-120b
    provider: vllm
    model: openai/gpt-oss-120b
    papers: [cradle]
    presets: &up-to-80-gb {a6000: {tensor_parallel_size: 2}, h200: {tensor_parallel_size: 1}}
  - name: llama-3.3-70b
    aliases: [llama-3.3-70b-instruct]
    provider: vllm
    model: meta-llama/Llama-3.3-70B-Instruct
    papers: [cradle]
    successor: llama-4-scout
    presets: &up-to-160-gb {a6000: {tensor_parallel_size: 4}, h200: {tensor_parallel_size: 2}}
  - name: llama-4-scout
    provider: vllm
    model: meta-llama/Llama-4-Scout-17B-16E-Instruct
    papers: [bhh]
    presets: {a6000: {tensor_parallel_size: 8}, h200: {tensor_parallel_size: 2}}
  - name: gemma-3-12b
    aliases: [gemma-3-12b-it]
    provider: vllm
    model: google/gemma-3-12b-it
    papers: [cradle]
    successor: gemma-4-12b
    presets: *up-to-40-gb
  - name: gemma-3-27b
    aliases: [gemma-3-27b-it]
    provider: vllm
    model: google/gemma-3-27b-it
    papers: [cradle]
    successor: gemma-4-31b
    presets: *up-to-80-gb
  - {name: gemma-4-12b, provider: vllm, model: google/gemma-4-12B-it, presets: *up-to-40-gb}
  - {name: gemma-4-31b, provider: vllm, model: google/gemma-4-31B-it, presets: *up-to-80-gb}
  - name: qwen3-14b
    provider: vllm
    model: Qwen/Qwen3-14B
    papers: [cradle]
    successor: qwen3.8-27b
    presets: *up-to-40-gb
    # Thinking would spend the protocol's 1,024 tokens before any answer.
    chat_template_kwargs: &no-thinking {enable_thinking: false}
  - name: qwen2.5-72b
    aliases: [qwen2.5-72b-instruct]
    provider: vllm
    model: Qwen/Qwen2.5-72B-Instruct
    papers: [cradle]
    successor: qwen3.8-27b
    presets: *up-to-160-gb
  - name: qwen3.8-27b
    provider: vllm
    model: Qwen/Qwen3.8-27B
    presets: *up-to-80-gb
    chat_template_kwargs: *no-thinking

  # Tuned by the CRADLE authors, on their own prompt. Their files have not been inspected: if one
  # holds only an adapter, the error gives the command that runs it.
  - name: llama-3.3-70b-cradle-consensus
    provider: vllm
    model: SungJoo/llama3.3-70b-CRADLE-consensus
    base: meta-llama/Llama-3.3-70B-Instruct
    papers: [cradle]
    presets: *up-to-160-gb
  - name: llama-3.3-70b-cradle-unanimous
    provider: vllm
    model: SungJoo/llama3.3-70b-CRADLE-unanimous
    base: meta-llama/Llama-3.3-70B-Instruct
    papers: [cradle]
    presets: *up-to-160-gb
  - name: qwen2.5-72b-cradle-consensus
    provider: vllm
    model: SungJoo/Qwen2.5-72b-CRADLE-consensus
    base: Qwen/Qwen2.5-72B-Instruct
    papers: [cradle]
    presets: *up-to-160-gb
  - name: qwen2.5-72b-cradle-unanimous
    provider: vllm
    model: SungJoo/Qwen2.5-72b-CRADLE-unanimous
    base: Qwen/Qwen2.5-72B-Instruct
    papers: [cradle]
    presets: *up-to-160-gb

  # Small enough for a laptop's CPU
  - {name: smollm2-135m, provider: hf, model: HuggingFaceTB/SmolLM2-135M-Instruct}
  - {name: smollm2-360m, provider: hf, model: HuggingFaceTB/SmolLM2-360M-Instruct}

  - {name: "baseline:keywords", provider: baseline, model: keywords}
  - {name: "baseline:majority", provider: baseline, model: majority}
  - {name: "baseline:tfidf", provider: baseline, model: tfidf}
