# The labels that the authors' LLMs and experts gave.
credit: Arnaiz-Rodriguez et al., Between Help and Harm, JMIR Mental Health 2026
splits:
  validation:
    gpt-4o-mini: {files: data/llm_label/gpt-4o-mini*_n_200_*-2025*}
    gpt-5-nano: {files: data/llm_label/gpt-5-nano*_n_200_*-2025*}
    llama-4-scout:
      model: meta-llama/Llama-4-Scout-17B-16E-Instruct
      files: data/llm_label/meta-llama-Llama-4-Scout*_n_200_*-2025*
    H1: {files: data/human_label/H1_label*, person: one of the four experts}
    H2: {files: data/human_label/H2_label*, person: one of the four experts}
    H3: {files: data/human_label/H3_label*, person: one of the four experts}
    H4: {files: data/human_label/H4_label*, person: one of the four experts}
  # The vote of these three runs is the split's gold.
  test:
    gpt-4o-mini: {files: data/llm_label/gpt-4o-mini*_n_2046_*-2025*}
