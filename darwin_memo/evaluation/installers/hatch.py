"""What hatch's test environment needs, from pyproject.toml and hatch.toml."""

import re
from typing import Any

from darwin_memo.evaluation.installers.manifest import Manifest, strings, table
from darwin_memo.evaluation.installers.needs import Needs
from darwin_memo.evaluation.installers.pip import add_pip

# Of what `hatch test` brings unasked, the plugins that tests can depend on.
_BUILT_IN = {"dependencies": ["pytest", "pytest-mock", "pytest-rerunfailures", "pytest-xdist"]}


def read(manifest: Manifest, python: str) -> Needs | None:
    declared = manifest.tool("hatch", "envs") | table(manifest.toml("hatch.toml"), "envs")
    found = [_inherit(name, declared) for name in ("test", "tests", "hatch-test", "default") if name in declared]
    if not found:
        return None
    env = next((each for each in found if "pytest" in str(each)), found[0])
    rows = env.get("matrix")
    needs = Needs(
        extras=strings(env.get("features")),
        groups=strings(env.get("dependency-groups")),
        commands=[command for script in table(env, "scripts").values() for command in strings(script)],
        pythons=[each for row in rows for each in strings(table(row).get("python"))] if isinstance(rows, list) else [],
    )
    listed = [_filled(each) for key in ("dependencies", "extra-dependencies") for each in strings(env.get(key))]
    add_pip(needs, [line for line in listed if "{" not in line], manifest, "hatch")
    needs.unread += [f"hatch: the dependency {each}" for each in listed if "{" in each]
    hooks = (each for key in ("pre-install-commands", "post-install-commands") for each in strings(env.get(key)))
    needs.unread += [f"hatch: the command `{command}`" for command in hooks]
    needs.add_env({name: _filled(str(value)) for name, value in table(env, "env-vars").items()}, "hatch")
    return needs


def _inherit(name: str, declared: dict[str, Any]) -> dict[str, Any]:
    own = table(declared, name)
    if name == "hatch-test":
        return _BUILT_IN | own
    parent = str(own.get("template", name if own.get("detached") else "default"))
    others = {key: each for key, each in declared.items() if key != name}
    inherited = _inherit(parent, others) if parent in others else {}
    return inherited | own | {"env-vars": table(inherited, "env-vars") | table(own, "env-vars")}


def _filled(value: str) -> str:
    value = re.sub(r"^[\w.-]+ *@ *\{root:uri\}|\{root(:\w+)?\}", ".", value)
    return re.sub(r"\{env:\w+:([^{}]*)\}", r"\1", value)
