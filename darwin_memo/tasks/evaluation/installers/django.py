"""What pytest needs to run a Django project's tests: a plugin, and the name of the settings."""

import re
from posixpath import basename, dirname

from darwin_memo.tasks.evaluation.installers.manifest import Manifest
from darwin_memo.tasks.evaluation.installers.needs import Needs, PipInstall

SETTINGS = "DJANGO_SETTINGS_MODULE"
_ASSIGNED = re.compile(rf"""{SETTINGS}["']?\]?\s*[,=]\s*["']?([\w.]+)|--(?:settings|ds)[= ]["']?([\w.]+)""")
_IN_SCRIPT = re.compile(rf"""{SETTINGS}["']\]?\s*[,=]\s*["']([\w.]+)""")
_PYTEST_FILES = ("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml")
_PYTEST_SECTION = re.compile(r"^\[(?:tool:)?pytest\].*?(?=^\[|\Z)", re.MULTILINE | re.DOTALL)
_SCRIPTS = ("runtests.py", "run_tests.py", "manage.py")
_NOT_OURS = re.compile(r"(^|/)(examples?|samples?|demos?|docs?)[^/]*/|\{\{")


def read(manifest: Manifest, needs: Needs) -> Needs | None:
    """None unless the tests run inside Django. A library that only has an adapter for it is left alone."""
    plugin = Needs(installs=[PipInstall(["pytest-django"])])
    own = [manifest.read(name) for name in _PYTEST_FILES] + [str(manifest.tool("pytest"))]
    own += [section for name in ("tox.ini", "setup.cfg") for section in _PYTEST_SECTION.findall(manifest.read(name))]
    if re.search(rf"(?i){SETTINGS}|--ds\b", " ".join(own)):
        return plugin  # The variable would override what pytest's own settings say.
    if SETTINGS in needs.env:
        return plugin
    for command in [*needs.commands, *re.findall(r".*\b(?:py)?test\b.*", manifest.read("Makefile"))]:
        if (found := _ASSIGNED.search(command)) and re.search(r"(?i)django|manage\.py|runtests|--ds", command):
            return plugin + Needs(env={SETTINGS: found[1] or found[2]})
    near = sorted((path for path in manifest.files if path.count("/") <= 2 and not _NOT_OURS.search(path)), key=len)
    conftests = " ".join(manifest.read(path) for path in near if basename(path) == "conftest.py")
    if SETTINGS in conftests or "settings.configure(" in conftests:
        return None  # It sets Django up itself, and the plugin would bar it from the database.
    for path in (path for name in _SCRIPTS for path in near if basename(path) == name):
        script = manifest.read(path)
        if found := _IN_SCRIPT.search(script):
            beside = dirname(path) and (manifest.folder / dirname(path) / found[1].partition(".")[0])
            elsewhere = beside and (beside.is_dir() or beside.with_suffix(".py").is_file())
            return plugin + Needs(env={SETTINGS: found[1]} | ({"PYTHONPATH": dirname(path)} if elsewhere else {}))
        if "django" in script and ".configure(" in script:
            remedy = f"Put them in a module, and name it as {SETTINGS} under evaluation.env"
            return plugin + Needs(unread=[f"{path}: Django's settings, which only that script sets. {remedy}"])
    for path in near:
        if re.fullmatch(r"(\w+/)?tests?/(\w+/)?(test_)?settings\.py", path) and "INSTALLED_APPS" in manifest.read(path):
            return plugin + Needs(env={SETTINGS: path.removesuffix(".py").replace("/", ".")})
    return None
