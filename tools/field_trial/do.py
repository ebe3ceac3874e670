"""do start | read FILE [FIRST [LAST]] | edit FILE <CHANGE | bash [COMMAND] | tool NAME [JSON] | stop"""

import sys
from pathlib import Path

from tools.field_trial.client import Client
from tools.field_trial.run import Run

_ACTIONS = ("start", "read", "edit", "bash", "tool", "stop")


def main() -> None:
    if len(sys.argv) < 3 or sys.argv[2] not in _ACTIONS:
        sys.exit(__doc__)
    folder, action, *arguments = sys.argv[1:]
    if action == "edit" or (action == "bash" and not arguments):
        arguments.append(sys.stdin.read())
    run = Run(Path(folder))
    run.note("call", action=action, arguments=arguments)
    try:
        answer = getattr(Client(run), action)(*arguments)
    except (OSError, TypeError, ValueError) as error:
        answer = f"Error: {error}"
    run.note("answer", text=answer)
    print(answer)


if __name__ == "__main__":
    main()
