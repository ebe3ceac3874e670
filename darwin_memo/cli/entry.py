"""Where the program starts. An agent's hook runs at every tool call, so it must not wait for the other commands."""

import sys

_NO_AGENTS_EVENT = ("install", "uninstall", "pre-commit", "post-commit", "-h", "--help")


def main() -> None:
    words = sys.argv[2:] if sys.argv[1:2] == ["setup"] else sys.argv[1:]
    if words[:1] == ["hook"] and words[1:] and words[1] not in _NO_AGENTS_EVENT:
        from darwin_memo.cli.agent_hook import run_hook

        run_hook(words[1], words[2:])
    else:
        from darwin_memo.cli.main import main as commands

        commands()
