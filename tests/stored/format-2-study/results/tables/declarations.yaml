# The declarations that these tables were made from. Written by crisisbench.
tables:
  main:
    benchmark: chats
    kind: tradeoffs
    against: screen
    caption: Made-up chats.
  audits:
    kind: audits
