# Settles finished tasks from their reports, takes lessons from /lesson comments, runs due ticks, and commits.
# It never runs a pull request's code. A run that is cancelled or missed loses nothing.
name: darwin-memo sweep

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions: {}

concurrency:
  group: darwin-memo-sweep

env:
  SOURCE: {{source}}
  STORE: {{store}}

defaults:
  run:
    shell: bash

jobs:
  sweep:
    name: Sweep
    runs-on: ubuntu-latest
    timeout-minutes: 60
    # It holds the anchoring key, if there is one. Let only the default branch use it: Settings, Environments.
    environment: darwin-memo
    permissions:
      contents: write # to commit settlements and ticks
      actions: read # to read the reports
      pull-requests: write # to read comments, and to open its own pull request where the branch is protected
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: {{default_branch}}
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.12"
      - name: Install darwin-memo
        run: python -I -m venv "$RUNNER_TEMP/memo" && "$RUNNER_TEMP/memo/bin/pip" install --quiet "$SOURCE"
      - name: Install what anchoring needs
        env:
          WANTED: ${{ secrets.DARWIN_MEMO_ANCHOR_KEY != '' }}
        run: |
          [ "$WANTED" != true ] || "$RUNNER_TEMP/memo/bin/pip" install --quiet "solders>=0.26" "shamir-mnemonic>=0.3"
      - name: Sweep
        env:
          GITHUB_TOKEN: ${{ github.token }}
          # With these two secrets, the sweep also anchors the store. See `anchor` in config.yaml.
          DARWIN_MEMO_ANCHOR_KEY: ${{ secrets.DARWIN_MEMO_ANCHOR_KEY }}
          DARWIN_MEMO_RPC: ${{ secrets.DARWIN_MEMO_RPC }}
        run: |
          "$RUNNER_TEMP/memo/bin/darwin-memo" github sweep --store "$STORE"
