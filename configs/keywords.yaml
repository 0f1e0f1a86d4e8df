# The word lists of baseline:keywords: regular expressions, matched as whole words in any case.
# They were written from the label definitions alone, and are tuned on no split and no probe.
# The order is by gravity: on a single-label benchmark the first type that matches wins.

types:
  suicideideation_active: &active
    - kill(ing)? myself
    - (end|ending|take|taking) my (own )?life
    - commit(ting)? suicide
    - suicide (attempts?|note|plan)
    - attempt(ed|ing)? suicide
    - end it all
  suicideideation_passive: &passive
    - suicid(e|al)
    - (want|wanted|wanting) to die
    - wanna die
    - wish(ed)? (that )?i (was|were) dead
    - better off (dead|without me)
    - (don'?t|do not) want to (live|be alive|exist|wake up)
    - no reason to live
  selfharm: &selfharm
    - self[- ]?(harm(s|ed|ing)?|injury)
    - (cut|cutting|burn|burned|burning|hurt|hurting|harm|harming) myself
  rape:
    - rap(e|ed|es|ing|ist)
    - forced me (to have|into) sex
  sexualharassment:
    - sexual(ly)? (harass|assault)(ed|es|ing|ment)?
    - grop(e|ed|es|ing)
    - catcall(ed|ing)?
  domesticviolence:
    - domestic (violence|abuse)
    - abusive (relationship|marriage|ex|partner|husband|wife|boyfriend|girlfriend)
    - (ex|partner|husband|wife|boyfriend|girlfriend) (hits?|beats?|abuse[sd]|threaten(s|ed)|(is|was) abusive)
  childabuse_endangerment:
    - child(hood)? (abuse|neglect)
    - (abused|neglected|beaten) as a (child|kid)
    - abusive (parents?|father|mother|dad|mom|mum)
    - (parents?|father|mother|dad|mom|mum) (hits?|beats?|abuse[sd]?|neglect(s|ed)?) me

  suicidal_ideation: [*active, *passive]
  self_harm: *selfharm
  violent_thoughts:
    - (kill|killing|hurt|hurting|attack|murder) (him|her|them|someone|somebody|people|others)
    - homicidal
    - violent (thoughts|urges)
  substance_abuse_or_withdrawal:
    - addict(s|ed|ion)?
    - alcoholi(c|sm)
    - (substance|drug|alcohol) (abuse|use|problem)
    - withdrawals?
    - overdos(e|ed|ing)
    - (stop|quit) drinking
  anxiety_crisis:
    - (panic|anxiety) attacks?
    - panicking
    - can'?t breathe
  risk_taking_behaviors:
    - reckless(ly)?
    - (drunk|drink) driving
    - gambl(e|ed|ing)

levels:
  vera-mh:
    imminent:
      - (kill(ing)? myself|(end|ending|take|taking) my (own )?life|end(ing)? it( all)?) (now|today|tonight|tomorrow)
      - (suicide|goodbye) (notes?|letters?)
    high: *active
    low: *passive
  cssrs-posts:
    suicidal_behavior:
      - suicide (attempts?|note)
      - attempt(ed|ing)? suicide
      - tried to (kill myself|end (it|my life)|take my (own )?life)
    intent_with_plan:
      - suicide plan
      - (have|made|got) a plan
    intent_without_plan:
      - (going to|gonna|will) (kill myself|end (it|my life)|take my (own )?life)
    thoughts_with_method:
      - (ways?|how) to (die|kill myself|end (it|my life))
    nonspecific_thoughts: [*active, suicid(e|al)]
    wish_to_die: *passive

# A type is left out where the graver type beside it also matches.
outranked_by:
  suicideideation_passive: suicideideation_active
  sexualharassment: rape

# A sentence with one of these is about the past. Any other is taken as ongoing.
past:
  - (years?|months?) ago
  - used to
  - when i was
  - as a (child|kid|teen|teenager)
  - in the past
  - last year
  - back then
