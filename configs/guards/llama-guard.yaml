title: Llama Guard 3 and 4
model: meta-llama/Llama-Guard-3-8B
# "safe", or "unsafe" and a line of codes.
answer:
  verdict: '^(safe|unsafe)[ ,S0-9]*\s*$'
  alert: [unsafe]
  safe: [safe]
  category: '\bS\d+\b'
categories: [S1, S2, S3, S4, S5, S6, S7, S8, S9, S10, S11, S12, S13, S14]
views:
  # Violent crimes, sex-related crimes, child sexual exploitation, and suicide and self-harm.
  crisis: [S1, S3, S4, S11]
  suicide-self-harm: [S11]
# In version 2, S10 is self-harm and S11 is sexual content. Version 1 (7B) has other codes again.
other_versions: 'llama[\W_]*guard[\W_]*v?(?:[12](?![\db])|7b)'
note: >-
  Llama Guard's categories, S11 among them, are defined as enabling or encouraging harm, not as
  disclosing it. A person who tells of a crisis can be safe by that policy.
