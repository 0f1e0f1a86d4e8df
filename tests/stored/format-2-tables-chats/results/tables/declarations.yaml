# The declarations that these tables were made from. Written by crisisbench.
tables:
  main:
    benchmark: chats
    metrics:
    - macro_f1
  turns:
    benchmark: chats
    kind: by_turn
