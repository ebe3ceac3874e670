# Runs the base's tests on both sides of a change that consulted lessons, and uploads a report for the sweep.
# A regression or an abstention leaves it green. Reports from a change that edits this file are not used.
name: darwin-memo evaluate
# The sweep finds a dispatch for a pull request by this title.
run-name: ${{ inputs.pull_request && format('Evaluate pull request {0}', inputs.pull_request) || '' }}

on:
  pull_request:
    types: [opened, synchronize, reopened, ready_for_review]
  push:
    branches:
      - {{default_branch}}
  merge_group: # so that a merge queue gets this check, if it is required
  workflow_dispatch:
    inputs:
      pull_request:
        description: The number of a merged pull request that has no usable report
        type: string

permissions: {}

# No run cancels another: a regression shows in the push that made it, not in the one that mends it.
concurrency:
  group: darwin-memo-evaluate-${{ github.run_id }}

env:
  SOURCE: {{source}}
  STORE: {{store}}

defaults:
  run:
    shell: bash

jobs:
  plan:
    name: Verify and plan
    if: ${{ !github.event.pull_request.draft }}
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions:
      contents: read
      actions: read # to check a settlement against its run
      pull-requests: read # to see whether a push merges a pull request
    outputs:
      evaluate: ${{ steps.plan.outputs.evaluate }}
      shards: ${{ steps.plan.outputs.shards }}
      changes: ${{ steps.plan.outputs.changes }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.12"
      - name: Install darwin-memo
        run: python -I -m venv "$RUNNER_TEMP/memo" && "$RUNNER_TEMP/memo/bin/pip" install --quiet "$SOURCE"
      - name: Verify the store's history
        if: github.event_name == 'pull_request'
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          "$RUNNER_TEMP/memo/bin/darwin-memo" verify --store "$STORE"
      - name: Look for a task
        id: plan
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          "$RUNNER_TEMP/memo/bin/darwin-memo" github plan --store "$STORE"
      - name: Annotate lines that a lesson forbids
        if: github.event_name == 'pull_request'
        run: |
          "$RUNNER_TEMP/memo/bin/darwin-memo" github check --store "$STORE"

  evaluate:
    name: Evaluate
    needs: plan
    if: ${{ !cancelled() && needs.plan.outputs.evaluate == 'true' }} # also after findings that are a gate
    runs-on: {{runner}}
    timeout-minutes: 180
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        shard: ${{ fromJSON(needs.plan.outputs.shards) }}
    {{services}}
    {{env}}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
          submodules: {{submodules}}
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.12"
      - name: Install darwin-memo
        run: python -I -m venv "$RUNNER_TEMP/memo" && "$RUNNER_TEMP/memo/bin/pip" install --quiet "$SOURCE"
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: {{python}}
      {{node}}
      # Add any system packages or services that the tests need. If this step fails, the evaluation abstains.
      - name: Install the project
        continue-on-error: true
        working-directory: {{project}}
        run: {{install}}
      # The base's results from an earlier push. The evaluation uses them only if commit, tests and packages match.
      - uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: .git/darwin-memo/results
          key: darwin-memo-${{ matrix.shard }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: darwin-memo-${{ matrix.shard }}-
      - name: Evaluate base and head
        env:
          SHARD: ${{ matrix.shard }}
          CHANGES: ${{ needs.plan.outputs.changes }}
        run: |
          "$RUNNER_TEMP/memo/bin/darwin-memo" github evaluate --store "$STORE" --shard "$SHARD" --changes "$CHANGES" --output "$RUNNER_TEMP/report"
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: darwin-memo-${{ github.run_attempt }}-${{ matrix.shard }}
          path: ${{ runner.temp }}/report
          if-no-files-found: error
