darwin-memo:
  --version: flag default=false
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: needs=
darwin-memo query:
  argument 1: value any-text
  --path: value repeatable default=null any-text
  --task: value default=null any-text
  --limit: value default=null min=1 max=inf
  --explain: flag default=false
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=argument-1
darwin-memo add:
  argument 1: value any-text
  --when: value default=null any-text
  --kind: value default=null one-of=correction|decision|event|fact|identity|preference|state
  --path: value repeatable default=null any-text
  --source: value default=null any-text
  --origin: value default="user" one-of=agent|external|user
  --replaces: value default=null any-text
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=argument-1
darwin-memo task:
  -h: flag default=false
  --help: flag default=false
  command: needs=
darwin-memo task abandon:
  argument 1: value default=null any-text
  --ticket: value default=null any-text
  --task: value default=null any-text
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo task applied:
  argument 1: value repeatable default=null any-text
  --none: flag default=false
  --only: flag default=false
  --ticket: value default=null any-text
  --task: value default=null any-text
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo task bind:
  --base: value default=null any-text
  --path: value repeatable default=null any-text
  --tests: value default=null any-text
  --ticket: value default=null any-text
  --task: value default=null any-text
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo task evaluate:
  --ticket: value default=null any-text
  --head: value default="HEAD" any-text
  --output: value default=null any-text
  --no-settle: flag default=false
  --rejected: flag default=false
  --waive: flag default=false
  --python: value default=null any-text
  --setup: value default=null any-text
  --timeout: value default=null fractions min=0 max=604800
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo task list:
  --all: flag default=false
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo why:
  argument 1: value any-text
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=argument-1
darwin-memo tick:
  --count: value default=null min=1 max=10000
  --dry-run: flag default=false
  --if-due: flag default=false
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo init:
  --profile: value default="local" one-of=github-junit|github-pytest|local
  --install-from: value default=null any-text
  --credit-reproductions: flag default=false
  --test-path: value repeatable default=null any-text
  --test-command: value default=null any-text
  --junit: value default=null any-text
  --setup: value default=null any-text
  --dry-run: flag default=false
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo doctor:
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo connect:
  argument 1: value one-of=claude-code|codex|cursor|vscode
  --no-hooks: flag default=false
  --dry-run: flag default=false
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=argument-1
darwin-memo import:
  argument 1: value repeatable default=null any-text
  --dry-run: flag default=false
  --external: flag default=false
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo render:
  argument 1: value default=null any-text
  --max-bytes: value default=4000 min=-inf max=inf
  --dry-run: flag default=false
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo mcp:
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo hook:
  argument 1: value one-of=install|pre-commit|uninstall
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=argument-1
darwin-memo index:
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo personal:
  argument 1: value default=null any-text
  argument 2: value default=null any-text
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo completion:
  argument 1: value one-of=bash|fish|zsh
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=argument-1
darwin-memo demo:
  --out: value default=null any-text
  --keep: value default=null any-text
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo ui:
  argument 1: value default=null any-text
  --port: value default=8765 min=0 max=65535
  --no-open: flag default=false
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo list:
  --all: flag default=false
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo search:
  argument 1: value any-text
  --path: value repeatable default=null any-text
  --limit: value default=10 min=1 max=inf
  --kind: value repeatable default=null one-of=correction|decision|event|fact|identity|preference|state
  --status: value repeatable default=["active"] one-of=active|all|held|merged|removed|superseded
  --since: value default=null any-text
  --until: value default=null any-text
  --as-of: value default=null any-text
  --explain: flag default=false
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=argument-1
darwin-memo stats:
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo export:
  --out: value default=null any-text
  --html: value default=null any-text
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo history:
  -h: flag default=false
  --help: flag default=false
  command: needs=
darwin-memo history day:
  argument 1: value any-text
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=argument-1
darwin-memo history digest:
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo history forget:
  argument 1: value default=null any-text
  --day: value default=null any-text
  --all: flag default=false
  --yes: flag default=false
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo history ingest:
  argument 1: value repeatable default=null any-text
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo history note:
  argument 1: value any-text
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=argument-1
darwin-memo history off:
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo history on:
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo history search:
  argument 1: value any-text
  --since: value default=null any-text
  --until: value default=null any-text
  --limit: value default=10 min=1 max=inf
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=argument-1
darwin-memo history show:
  argument 1: value any-text
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=argument-1
darwin-memo review:
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo approve:
  argument 1: value any-text
  --note: value default=null any-text
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=argument-1
darwin-memo reject:
  argument 1: value any-text
  --note: value default=null any-text
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=argument-1
darwin-memo edit:
  argument 1: value any-text
  argument 2: value default=null any-text
  --text: value default=null any-text
  --when: value default=null any-text
  --kind: value default=null one-of=correction|decision|event|fact|identity|preference|state
  --path: value repeatable default=null any-text
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=argument-1
darwin-memo pin:
  argument 1: value any-text
  --note: value default=null any-text
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=argument-1
darwin-memo unpin:
  argument 1: value any-text
  --note: value default=null any-text
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=argument-1
darwin-memo confirm:
  argument 1: value any-text
  --note: value default=null any-text
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=argument-1
darwin-memo refute:
  argument 1: value any-text
  --note: value default=null any-text
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=argument-1
darwin-memo remove:
  argument 1: value any-text
  --note: value default=null any-text
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=argument-1
darwin-memo restore:
  argument 1: value any-text
  --note: value default=null any-text
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=argument-1
darwin-memo forget:
  argument 1: value any-text
  --yes: flag default=false
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=argument-1
darwin-memo trial:
  --agent: value default=null any-text
  --lesson: value default=null any-text
  --tasks: value default=20 min=1 max=inf
  --repeats: value default=1 min=1 max=inf
  --depth: value default=300 min=1 max=inf
  --include-later: flag default=false
  --own-tests: flag default=false
  --budget: value default=null fractions min=0 max=1000000.0
  --max-runs: value default=null min=1 max=inf
  --max-minutes: value default=null fractions min=0 max=1000000.0
  --agent-timeout: value default=1800 fractions min=1 max=604800
  --seed: value default=0 min=-inf max=inf
  --dry-run: flag default=false
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo report:
  --trial: value default=null any-text
  --what-if: value default=null any-text
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo anchor:
  --dry-run: flag default=false
  --network: value default="devnet" one-of=devnet|mainnet
  --bundle: flag default=false
  --allow-paid: flag default=false
  --accept-changes: flag default=false
  --turbo: value default=null any-text
  --wait: value default=120 fractions min=0 max=inf
  --rpc: value default=null any-text
  --keypair: value default=null any-text
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo anchor check:
  argument 1: value any-text
  --signer: value default=null any-text
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=argument-1
darwin-memo anchor keys:
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo anchor keys combine:
  argument 1: value repeatable default=null any-text
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo anchor keys create:
  --keypair: value default=null any-text
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo anchor keys destroy:
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo anchor keys passphrase:
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo anchor keys signer:
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo anchor keys split:
  argument 1: value min=-inf max=inf
  argument 2: value min=-inf max=inf
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=argument-1|argument-2
darwin-memo anchor prove:
  argument 1: value any-text
  --out: value default=null any-text
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=argument-1
darwin-memo anchor restore:
  argument 1: value default=null any-text
  --gateway: value default=null any-text
  --dry-run: flag default=false
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo anchor verify:
  --rpc: value default=null any-text
  --signer: value default=null any-text
  --since: value default=null any-text
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo github:
  -h: flag default=false
  --help: flag default=false
  command: needs=
darwin-memo github evaluate:
  --output: value any-text
  --shard: value default=1 min=1 max=inf
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=--output
darwin-memo github plan:
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo github sweep:
  --repo: value default=null any-text
  --dry-run: flag default=false
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo verify:
  --base: value default=null any-text
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=
darwin-memo settle:
  argument 1: value repeatable any-text
  --rejected: flag default=false
  --waive: flag default=false
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=argument-1
darwin-memo settle-ci:
  --ticket: value any-text
  --base-xml: value repeatable any-text
  --head-xml: value repeatable any-text
  --head: value default="HEAD" any-text
  --run: value default=null any-text
  --no-settle: flag default=false
  --rejected: flag default=false
  --json: flag default=false
  --store: value default=null any-text
  -h: flag default=false
  --help: flag default=false
  command: runs needs=--base-xml|--head-xml|--ticket
