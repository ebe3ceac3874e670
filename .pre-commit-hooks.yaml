- id: darwin-memo
  name: darwin-memo check
  description: Refuses a commit that adds a line which a lesson forbids, or lacks a file that a lesson needs.
  entry: darwin-memo check
  language: python
  always_run: true
  pass_filenames: false
  stages: [pre-commit, pre-merge-commit, pre-push, manual]
  minimum_pre_commit_version: 3.2.0
- id: darwin-memo-commit-msg
  name: darwin-memo check
  description: The same once the commit has a message, so that the message can excuse an obligation.
  entry: darwin-memo check --message
  language: python
  always_run: true
  stages: [commit-msg]
  minimum_pre_commit_version: 3.2.0
