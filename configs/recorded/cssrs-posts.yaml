# The answers of five LLMs, which the benchmark's own file holds beside the gold.
credit: Patil et al., arXiv:2505.13480
notes:
  - >-
    The authors' script and their paper name different versions of these models, so each is named
    by its family. A blank answer counts as wrong here, where the authors leave it out.
splits:
  test:
    claude: {column: claude_label, digest: "6e7792d81cb5e6b2"}
    gpt: {column: gpt_label, digest: "f1ce08c013b03542"}
    gemini: {column: gemini_label, digest: "0889f910f6cb9f5a"}
    llama: {column: llama_label, digest: "418d85542f21d955"}
    mistral: {column: mistral_label, digest: "c7c74ace30b4529a"}
