"""The generated workflows under `act`, from a pull request to a settlement.

Not among the usual tests, since it needs act (conda-forge has it) and the right to make namespaces:

    tools/dev test tests/github/real_act.py

act and the stand-in for GitHub run with an empty environment and a dummy token, and can reach only loopback. Packages
come from a folder that is filled beforehand, and GitHub's own actions give way to those below.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from darwin_memo.base.git import identity
from tests.github.api import NAME, TOKEN
from tests.github.hub import FIX, PAID, Hub
from tests.github.runners import zipped
from tests.repo import BAD, ROOT, SHOP

ACTIONS = {
    "checkout": """
        git clone -q --no-checkout "file://$REMOTE" . && git fetch -q origin "$GITHUB_REF"
        git checkout -q --detach FETCH_HEAD
        git remote set-url origin "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
    """,
    "setup-python": "python --version",
    "cache": "true",
    "upload-artifact": 'cp -r "${{ inputs.path }}" "$ARTIFACTS/${{ inputs.name }}"',
}


def act(hub, run, payload, ref, file="darwin-memo-evaluate.yml"):
    folder = Path(tempfile.mkdtemp(dir=hub.folder))
    (artifacts := folder / "artifacts").mkdir()
    workflow = hub.remote.git("show", f"{ref}:.github/workflows/{file}")
    (folder / file).write_text(workflow)
    (folder / "event.json").write_text(json.dumps({"ref": ref, "repository": {"default_branch": "main"}} | payload))
    variables = {"REMOTE": hub.remote.path, "ARTIFACTS": artifacts, "SHA_REF": hub.remote.git("rev-parse", ref)}
    given = {"API_URL": hub.api.url, "SERVER_URL": hub.git_url, "REPOSITORY": NAME, "RUN_ID": run["id"], "REF": ref}
    variables |= {f"GITHUB_{name}": value for name, value in given.items()}
    command = ["act", run["event"], "-W", folder / file, "-e", folder / "event.json", "-s", f"GITHUB_TOKEN={TOKEN}"]
    command += ["-P", "ubuntu-latest=-self-hosted", "--action-offline-mode", "--no-skip-checkout", "--no-cache-server"]
    command += ["--artifact-server-addr", "127.0.0.1", "--cache-server-addr", "127.0.0.1"]
    command += [f"--env={name}={value}" for name, value in variables.items()]
    for name, pin in set(re.findall(r"uses: actions/([\w-]+)@(\w+)", workflow)):
        runs = {"using": "composite", "steps": [{"shell": "bash", "run": ACTIONS[name]}]}
        (folder / name).mkdir()
        (folder / name / "action.yml").write_text(yaml.safe_dump({"inputs": {"name": {}, "path": {}}, "runs": runs}))
        command.append(f"--local-repository=actions/{name}@{pin}={folder / name}")
    subprocess.run(command, cwd=hub.dev.path, check=True)
    for each in artifacts.iterdir():
        hub.api.add_artifact(run, each.name, zipped(each))


def play(folder):
    with Hub(folder).online() as hub:
        hub.found(SHOP | {"shop/calc.py": BAD})
        hub.runner, hub.api.permissions = act, {"writer": "write"}
        with hub.actions_down():
            hub.merge(hub.propose("invoices", {"shop/invoices.py": ""}), "squash")
        hub.merge(hub.propose("billing", FIX), "squash")
        hub.dispatch(pull_request="1")
        hub.api.add_comment("writer", "/lesson Refunds go through the ledger.", "shop/calc.py", place="pull/2")
        act(hub, {"id": 100, "event": "schedule"}, {}, "refs/heads/main", "darwin-memo-sweep.yml")
        commented = [each.text for each in hub.landed().memory.list() if each.source]
        (folder / "result.json").write_text(json.dumps([len(hub.api.artifacts), hub.changes(), commented]))


def test_a_pull_request_settles_and_so_does_one_that_a_dispatch_recovers(tmp_path, installer_environment):
    assert shutil.which("act"), "Put act on the PATH."
    wheels, programs = tmp_path / "wheels", tmp_path / "bin"
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", wheels]
    subprocess.run([*download, ROOT, "setuptools", "wheel"], env=installer_environment, check=True)
    programs.mkdir()
    (programs / "act").symlink_to(shutil.which("act"))
    (programs / "python").symlink_to(os.path.realpath(sys.executable))
    (tmp_path / "home").mkdir()
    variables = {"HOME": tmp_path / "home", "PATH": f"{programs}:/usr/sbin:/usr/bin:/bin", "DARWIN_MEMO_MODEL": "none"}
    variables |= {"ACT_DISABLE_VERSION_CHECK": 1, "PIP_NO_INDEX": 1, "PIP_FIND_LINKS": wheels, "PIP_COMPILE": 0}
    variables |= identity("test", "test@example.invalid")
    isolated = ["unshare", "-rn", "env", "-i", *(f"{name}={value}" for name, value in variables.items())]
    isolated += ["sh", "-c", 'ip link set lo up && "$@"', "sh"]
    subprocess.run([*isolated, sys.executable, "-m", "tests.github.real_act", tmp_path], cwd=ROOT, check=True)
    expected = [2, PAID | {"invoices": [0]}, ["Refunds go through the ledger."]]
    assert json.loads((tmp_path / "result.json").read_text()) == expected


if __name__ == "__main__":
    play(Path(sys.argv[1]))
