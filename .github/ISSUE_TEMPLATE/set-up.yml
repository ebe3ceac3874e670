name: Set-up trouble
description: init, a workflow or an agent's connection does not work in your repository.
body:
  - type: textarea
    attributes:
      label: What did you run, and what happened?
      description: Include the whole message. For a workflow, include its job summary.
    validations:
      required: true
  - type: textarea
    attributes:
      label: The output of darwin-memo --version and darwin-memo doctor
      description: It names paths and tests, so read it before you post it.
      render: text
    validations:
      required: true
  - type: textarea
    attributes:
      label: How does the project install and run its tests?
      description: The system, Python's version, pip, uv or Poetry, and the `evaluation` part of config.yaml.
