anchor:
  days: 7
  network: devnet
  signer: null
default_branch: main
economy:
  cap: 5.0
  clean_tasks: 5
  credit_reproductions: false
  full_blame: false
  lifetimes:
    correction: 365
    decision: 365
    event: 2
    fact: 180
    identity: null
    preference: null
    state: 14
  refute_cost: 0.6
  repeat_weight: 2.0
  reproduction_weight: 0.5
  rest: 1.0
  served_share: 0.25
  spared_after: 3
  stake: 0.6
  start: 1.0
  ticket_expiry: 1
evaluation:
  args: []
  command: sh tests/run.sh
  junit: junit.xml
  paths:
  - tests
  python: null
  reruns: 1
  root: .
  setup: null
  shards: 1
  timeout: 1800
format: 1
holdout:
  seed: 0
  share: 0
lock_timeout: 60
recall:
  brief_tokens: 500
  floor: 1.0
  limit: 3
  tokens: 1500
replay:
  batch: 100
  cap: null
  preset: default
  repeats: 3
repository: a5756af549463a2d
strict: false
