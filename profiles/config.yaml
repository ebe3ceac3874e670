# yamllint disable-file
# darwin-memo's settings. Review changes like code: a task is judged by the settings of its target branch,
# and a change here never rewrites what has already been settled or charged.
format: 1

# Names this repository in tickets and reports. Keep it as it is.
repository: {{repository}}
# The branch that work lands on.
default_branch: {{default_branch}}
# Seconds to wait for another darwin-memo process.
lock_timeout: 60
# With true, every lesson that an agent writes waits for `darwin-memo approve`.
strict: false
# With true, a line that a lesson forbids fails the pull request's check instead of only being annotated.
gate: false

evaluation:
  # The project's folder, from the folder that holds .darwin-memo. Tests run there.
  root: {{root}}
  # Tests, their helpers and their data: folders, files or globs under the root. They are taken from the
  # base and laid over both sides, as is every conftest.py. Never list the code under test.
  # With an empty list, the usual places are searched for each task.
  paths: {{paths}}
  # More arguments for pytest, such as ["-m", "not slow"].
  args: []
  # For a runner other than pytest: a shell command that runs the tests, and a glob for the JUnit XML that it writes.
  command: {{command}}
  junit: {{junit}}
  # Jobs that the GitHub workflow spreads the tests over, file by file. A command must split its own work,
  # by $DARWIN_MEMO_SHARD and $DARWIN_MEMO_SHARDS.
  shards: 1
  # The project's interpreter. If null: the active virtual environment, else .venv, else PATH.
  python: null
  # A shell command run in each side's checkout, inside a fresh virtual environment, such as "pip install -e .".
  setup: {{setup}}
  # Variables for the tests, wherever they run. Values are literal; a relative PYTHONPATH starts at the root.
  # For example, env: {DJANGO_SETTINGS_MODULE: tests.settings}
  env: {{env}}
  # Seconds that one run may take.
  timeout: 1800
  # How many more times a changed case runs on each side before it counts.
  reruns: 2

# change = share × stake × (tanh(fixed) − weight × blame × tanh(broke))
economy:
  # A new lesson's energy, and the most that it can hold.
  start: 1.0
  cap: 5.0
  # The most that one task can pay, or cost at a weight of 1.
  stake: 0.6
  # The share of a lesson that was served but not ranked first, when the agent does not say what it applied.
  served_share: 0.25
  # Clean tasks added to the repository's usual regression rate, so that it starts low.
  clean_tasks: 5
  # With true, a lesson answers for every regression in full, whatever the usual rate.
  full_blame: false
  # The weight of a regression, once a lesson's record is clearly worse than the repository's.
  repeat_weight: 2.0
  # After this many tasks, a lesson with less than a full share pays only if its record is clearly worse.
  spared_after: 3
  # Lifetimes for which a clean task or `confirm` pauses upkeep.
  rest: 1.0
  # What `refute` takes.
  refute_cost: 0.6
  # Ticks after which a pending ticket stops holding off removal.
  ticket_expiry: 30
  # Whether a task's own new tests that fail on base and pass on head count as fixed, and at what weight.
  credit_reproductions: {{credit_reproductions}}
  reproduction_weight: 0.5
  # Ticks in which one unit of energy runs out. With null, the kind pays no upkeep and is never removed by a tick.
  lifetimes:
    fact: 180
    decision: 365
    correction: 365
    state: 14
    event: 2
    preference: null
    identity: null

recall:
  # The most lessons that one query serves.
  limit: 3
  # The least relevance that is served, as `query --explain` shows it. Raise it for more silence.
  floor: 1.0
  # About how many tokens the lessons of one query or hook may take.
  tokens: 1500
  # The same for the brief, with which each conversation starts.
  brief_tokens: 2000
  # With false, an agent is not asked to save the cure when a failed command passes.
  questions: true

replay:
  # How much of a batch the most surprising tasks may take: default 25%, ops 40%, creative 10%.
  preset: default
  # A share from 0.05 to 0.5, instead of the preset's.
  cap: null
  # Episodes that one tick replays, up to 200.
  batch: 100
  # Tasks in which a regression must recur before a lesson is proposed for it.
  repeats: 3

holdout:
  # The share of tickets that is served no unpinned lesson, so that `darwin-memo report` can compare. 0 is off.
  share: 0
  seed: 0

anchor:
  # Where the sweep anchors, and the least days between its anchors. It does so only if it is given a key.
  network: devnet
  days: 7
  # The address that must have signed every anchor. If null: that of the first anchor.
  signer: null
