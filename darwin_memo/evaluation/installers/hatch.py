"""What hatch's test environment needs, from pyproject.toml and hatch.toml."""

import re
from typing import Any

from darwin_memo.evaluation.installers.manifest import Manifest, as_list, strings, table
from darwin_memo.evaluation.installers.needs import Needs
from darwin_memo.evaluation.installers.pip import add_pip

# Of what `hatch test` brings unasked, the plugins that tests can depend on.
_BUILT_IN = {"dependencies": ["pytest", "pytest-mock", "pytest-rerunfailures", "pytest-xdist"]}


def read(manifest: Manifest, python: str) -> Needs | None:
    declared = manifest.tool("hatch", "envs") | table(manifest.toml("hatch.toml"), "envs")
    candidates = [_inherit(name, declared) for name in ("test", "tests", "hatch-test", "default") if name in declared]
    if not candidates:
        return None
    with_pytest = [env for env in candidates if "pytest" in str(env)]
    env = (with_pytest or candidates)[0]
    needs = Needs(extras=strings(env.get("features")), groups=strings(env.get("dependency-groups")))
    for script in table(env, "scripts").values():
        needs.commands += strings(script)
    for row in as_list(env.get("matrix")):
        needs.pythons += strings(table(row).get("python"))
    written = strings(env.get("dependencies")) + strings(env.get("extra-dependencies"))
    dependencies = [_substitute(line) for line in written]
    add_pip(needs, [line for line in dependencies if "{" not in line], manifest, "hatch")
    needs.unread += [f"hatch: the dependency {line}" for line in dependencies if "{" in line]
    for command in strings(env.get("pre-install-commands")) + strings(env.get("post-install-commands")):
        needs.unread.append(f"hatch: the command `{command}`")
    variables = {name: _substitute(str(value)) for name, value in table(env, "env-vars").items()}
    needs.add_env(variables, "hatch")
    return needs


def _inherit(name: str, declared: dict[str, Any]) -> dict[str, Any]:
    """The environment's own settings, over those of its template."""
    own = table(declared, name)
    if name == "hatch-test":
        return _BUILT_IN | own
    default_parent = name if own.get("detached") else "default"
    parent = str(own.get("template", default_parent))
    others = {other: settings for other, settings in declared.items() if other != name}
    inherited = _inherit(parent, others) if parent in others else {}
    return inherited | own | {"env-vars": table(inherited, "env-vars") | table(own, "env-vars")}


def _substitute(value: str) -> str:
    """Fill in the project's folder, and the defaults of variables."""
    value = re.sub(r"^[\w.-]+ *@ *\{root:uri\}|\{root(:\w+)?\}", ".", value)
    return re.sub(r"\{env:\w+:([^{}]*)\}", r"\1", value)
