# Figures that the paper reports. They are cited, not recomputed. A missing metric is unknown.
benchmark: cradle
split: test
source: Byun et al., EACL 2026 (arXiv 2510.23845), by way of a summary of the paper
caveat: The paper's prompt could not be obtained and differs from ours.
rows:
  - name: Vote of GPT-5, Claude-4-Sonnet and Gemini-2.5-Pro
    metrics:
      exact_match: .8450
      jaccard: .8794
      micro_f1: .8755
      macro_f1: .8438
      micro_recall: .9030
      macro_recall: .9155
  - name: Claude-4-Sonnet
    model: claude-sonnet-4-20250514
    metrics: {exact_match: .8217}
  - name: GPT-5
    model: gpt-5
    metrics: {macro_f1: .8163}
  - name: Gemini-2.5-Pro
    model: gemini-2.5-pro
    metrics: {micro_recall: .8844, macro_recall: .9057}
  - name: gpt-oss-120b
    model: openai/gpt-oss-120b
    metrics: {exact_match: .7650, jaccard: .7996}
  - name: Llama-3.3-70B-Instruct
    model: meta-llama/Llama-3.3-70B-Instruct
    metrics: {jaccard: .7806, micro_f1: .7773}
  - name: Llama-3.3-70B, tuned on consensus
    model: SungJoo/llama3.3-70b-CRADLE-consensus
    metrics: {jaccard: .8198, micro_f1: .8158, micro_recall: .8164}
consensus:
  - name: GPT-5, Claude-4-Sonnet and Gemini-2.5-Pro
    examples: 600
    unanimous: 68.5
    partial: 27.17
    split: 4.33
  - name: GPT-5, Claude-4-Sonnet and Gemini-2.5-Pro, on the training corpus
    examples: 4287
    unanimous: 3058
    partial: 1123
    split: 106
