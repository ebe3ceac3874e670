"""First guesses at the test command of a project that does not use pytest."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from darwin_memo.base.git import Git
from darwin_memo.base.globs import matcher
from darwin_memo.setup.node import package, packager
from darwin_memo.tasks.evaluation.installers.manifest import Manifest, table


class Runner(NamedTuple):
    """`paths` is empty where the tests are Python's, and found the usual way."""

    command: str
    junit: str = "junit.xml"
    setup: str | None = None
    paths: tuple[str, ...] = ()


_SCRIPT_TESTS = ("test", "tests", "**/__tests__", "**/*.{test,spec}.*", "**/__snapshots__")
_BY_FILE = {
    "pom.xml": Runner("mvn --batch-mode --fail-never test", "**/surefire-reports/TEST-*.xml", paths=("**/src/test",)),
    "gradlew": Runner("./gradlew --continue cleanTest test", "**/test-results/test/*.xml", paths=("**/src/test",)),
    "go.mod": Runner(
        "go run gotest.tools/gotestsum@v1.13.0 --junitfile junit.xml -- -count=1 ./...",
        paths=("**/*_test.go", "**/testdata"),
    ),
    "composer.json": Runner("vendor/bin/phpunit --log-junit junit.xml", setup="composer install", paths=("tests",)),
}
_PYTEST = Runner("python -m pytest --continue-on-collection-errors --maxfail=0 --junitxml=junit.xml")


def guess_runner(folder: Path, files: Collection[str]) -> Runner:
    guesses = (runner for name, runner in _BY_FILE.items() if name in files)
    runner = next(guesses, None) or _script_runner(Manifest(folder, Git(folder).top, files)) or _PYTEST
    present = tuple(path for path in runner.paths if any(map(matcher([path]), files)))
    return runner._replace(paths=present or runner.paths)


def _script_runner(manifest: Manifest) -> Runner | None:
    declared = package(manifest)
    packages = table(declared, "dependencies") | table(declared, "devDependencies")
    # What the `test` script runs decides, in a project that has both.
    names = [*re.findall(r"\w+", str(table(declared, "scripts").get("test"))), *sorted(packages, reverse=True)]
    name = next((name for name in [*names, *declared] if name in ("vitest", "jest")), None)
    if name is None:
        return None
    tool = packager(manifest)
    if name == "vitest":
        command, setup = f"{tool.run} vitest run --reporter=junit --outputFile=junit.xml", tool.install
    else:
        command = f"{tool.run} jest --ci --reporters=jest-junit"
        setup = tool.install if "jest-junit" in packages else f"{tool.install} && {tool.add} jest-junit"
    return Runner(command, setup=setup, paths=_SCRIPT_TESTS)
