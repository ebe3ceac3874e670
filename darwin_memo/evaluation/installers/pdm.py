"""PDM, which installs the development groups unasked."""

import shlex

from darwin_memo.evaluation.installers.manifest import Manifest, strings, table
from darwin_memo.evaluation.installers.needs import Needs, wanted_names, with_flag
from darwin_memo.evaluation.installers.pip import add_pip


def fits(manifest: Manifest) -> bool:
    return "pdm.lock" in manifest.files or bool(manifest.tool("pdm", "dev-dependencies"))


def steps(manifest: Manifest, needs: Needs) -> list[str]:
    groups = manifest.groups | manifest.tool("pdm", "dev-dependencies")
    extras = needs.chosen_extras(manifest.extras)
    wanted = extras + needs.chosen_groups(groups)
    # PDM refuses a group that its lock file leaves out, so pip installs those.
    in_lock_file = strings(table(manifest.toml("pdm.lock"), "metadata").get("groups"))
    locked = wanted_names(in_lock_file or wanted, wanted)
    unlocked = Needs()
    for name in wanted:
        if name not in locked:
            declared = manifest.extras if name in extras else groups
            add_pip(unlocked, strings(declared[name]), manifest, "PDM")
    words = with_flag("--group", locked) + with_flag("--without", needs.refused_groups(groups))
    install = shlex.join(["pdm", "install", *words, *needs.sync_options.get("pdm", [])])
    return [f'PDM_PYTHON="$VIRTUAL_ENV/bin/python" {install}', *(unlocked + needs).steps()]
