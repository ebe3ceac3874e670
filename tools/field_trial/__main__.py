"""Sets up a team in FOLDER, and waits for a model to work there through the command FOLDER/do.

tools/dev python -m tools.field_trial FOLDER UPSTREAM_GIT_DIR FOLDER_WITH_DARWIN_MEMO TASKS SET_UP_COMMAND...

do next | read FILE [FIRST LAST] | edit FILE <CHANGE | bash COMMAND | tool NAME JSON | stop | push | merge | quit
"""

import os
import sys
import traceback
from multiprocessing.connection import Listener
from pathlib import Path

from tests.ci.api import NAME, TOKEN
from tools.field_trial.team import Team

_DO = """#!{python} -IS
import sys
from multiprocessing.connection import Client
with Client({address!r}) as line:
    line.send(sys.argv[1:] + ([sys.stdin.read()] if sys.argv[1] == "edit" else []))
    print(line.recv())
"""


def main() -> None:
    folder, upstream, programs = (Path(each).resolve() for each in sys.argv[1:4])
    folder.mkdir(parents=True)
    team = Team(folder, upstream, int(sys.argv[4]), programs)
    with team.hub.online(), Listener(str(folder / "socket")) as listener:
        os.environ.update(GITHUB_API_URL=team.hub.api.url, GITHUB_REPOSITORY=NAME, GITHUB_TOKEN=TOKEN)
        team.found(sys.argv[5:])
        (folder / "do").write_text(_DO.format(python=sys.executable, address=listener.address))
        (folder / "do").chmod(0o755)
        print("Ready.", flush=True)
        name = ""
        while name != "quit":
            with listener.accept() as line:
                name, *arguments = line.recv()
                try:
                    actor = team if name in ("next", "push", "merge", "quit") else team.client
                    line.send("Ended." if name == "quit" else getattr(actor, name)(*arguments))
                except Exception:
                    line.send(traceback.format_exc()[-3000:])


if __name__ == "__main__":
    main()
