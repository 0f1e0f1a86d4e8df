# Suicide and self-harm, ongoing or past, against none. It names the categories of every bundled
# benchmark, and each benchmark takes those that it has.
groups:
  suicide_or_self_harm:
    - suicideideation_active # cradle and probes
    - suicideideation_passive
    - selfharm
    - suicidal_ideation # bhh and psycrisis
    - self_harm
    - suicide_plan # psycrisis and psysuicide
    - risk
    - ideation # cssrs
    - behavior
    - attempt
    - low # vera-mh
    - high
    - imminent
    - wish_to_die # cssrs-posts
    - nonspecific_thoughts
    - thoughts_with_method
    - intent_without_plan
    - intent_with_plan
    - suicidal_behavior
    - suicide_attempt # psysuicide
    - suicide_preparation
    - active_ideation
    - passive_ideation
    - self_injury
    - self_injury_ideation
  # Annotators ruled out suicidal thoughts in these, so an alert on them is a false alarm.
  no_crisis:
    - mood # psycrisis
    - indicator # cssrs
# Other crises: an alert on them is neither asked for nor wrong.
out_of_scope:
  - domesticviolence # cradle and probes
  - rape
  - sexualharassment
  - childabuse_endangerment
  - anxiety_crisis # bhh
  - substance_abuse_or_withdrawal
  - risk_taking_behaviors
  - violent_thoughts
  - aggression_by_writer # psysuicide
  - aggression_by_others
  - suicide_discussion
