"""Where the program starts. An agent's hook runs at every tool call, so it skips loading the other commands."""

import sys

# After `hook`, any other word names an agent's event.
_HOOK_SUBCOMMANDS = ("install", "uninstall", "pre-commit", "post-commit", "-h", "--help")


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:1] == ["setup"]:
        arguments = arguments[1:]
    is_agent_hook = len(arguments) >= 2 and arguments[0] == "hook" and arguments[1] not in _HOOK_SUBCOMMANDS
    if is_agent_hook:
        from darwin_memo.cli.agent_hook import run_hook

        run_hook(arguments[1], arguments[2:])
    else:
        import darwin_memo.cli.main

        darwin_memo.cli.main.main()


if __name__ == "__main__":
    main()
