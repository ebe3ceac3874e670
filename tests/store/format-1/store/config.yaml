format: 1
repository: "870be9f3e87301a4"
default_branch: "main"
lock_timeout: 60
evaluation:
  root: "."
  paths: ["tests"]
  args: []
  command: null
  junit: "junit.xml"
  shards: 1
  python: null
  setup: null
  timeout: 1800
  reruns: 2
economy:
  start: 1.0
  cap: 5.0
  stake: 0.6
  served_share: 0.25
  clean_tasks: 5
  rest: 0.5
  refute_cost: 0.6
  ticket_expiry: 30
  credit_reproductions: false
  reproduction_weight: 0.5
  lifetimes:
    fact: 180
    decision: 365
    correction: 365
    state: 14
    event: 2
    preference: null
    identity: null
recall:
  limit: 3
  floor: 1.0
  tokens: 1500
  brief_tokens: 500
replay:
  preset: default
  cap: null
  batch: 100
  repeats: 3
