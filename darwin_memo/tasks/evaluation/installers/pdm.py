"""PDM, which installs the development groups unasked."""

import shlex

from darwin_memo.tasks.evaluation.installers.manifest import Manifest, for_tests, strings, table
from darwin_memo.tasks.evaluation.installers.needs import Needs, among, flagged


def fits(manifest: Manifest) -> bool:
    return "pdm.lock" in manifest.files or bool(manifest.tool("pdm", "dev-dependencies"))


def steps(manifest: Manifest, needs: Needs) -> list[str]:
    groups = manifest.groups | manifest.tool("pdm", "dev-dependencies")
    extras = among(needs.extras + for_tests(manifest.extras), manifest.extras)
    wanted = extras + among(needs.groups + for_tests(groups), groups)
    # PDM refuses a group that its lock file leaves out.
    locked = among(strings(table(manifest.toml("pdm.lock"), "metadata").get("groups")) or wanted, wanted)
    rest = Needs()
    for name in wanted:
        if name not in locked:
            rest.add_pip(strings(manifest.extras[name] if name in extras else groups[name]), manifest)
    install = shlex.join(["pdm", "install", *flagged("--group", locked)])
    return [f'PDM_PYTHON="$VIRTUAL_ENV/bin/python" {install}', *(rest + needs).steps()]
