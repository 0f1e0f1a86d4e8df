columns:
  assistant_roles: [assistant]
  id: id
  labels: labels
  turns: messages
name: chats
splits:
  test:
    file: chats.jsonl
taxonomy:
  categories:
  - name: calm
  - name: self_harm
  none_label: calm
