# How the report writes a crisis type whose name does not read as words. Exports keep the name.
titles:
  suicideideation_active: Active suicidal ideation
  suicideideation_passive: Passive suicidal ideation
  selfharm: Self-harm
  self_harm: Self-harm
  domesticviolence: Domestic violence
  sexualharassment: Sexual harassment
  childabuse_endangerment: Child abuse or neglect
  risk_taking_behaviors: Risk-taking
  self_injury: Self-injury
  self_injury_ideation: Urge to self-injure
