"""First guesses at the test command of a project that does not use pytest."""

from collections.abc import Collection
from pathlib import Path
from posixpath import basename, dirname
from typing import NamedTuple

from darwin_memo.base.git import Git
from darwin_memo.base.globs import is_within, matcher
from darwin_memo.setup.node import package, packager
from darwin_memo.setup.npm_scripts import Call, find_call
from darwin_memo.tasks.evaluation.installers.manifest import Manifest, table
from darwin_memo.tasks.evaluation.members import is_aside, is_hidden, tests_folder


class Runner(NamedTuple):
    """`paths` is empty where the tests are Python's, and found the usual way."""

    command: str
    junit: str = "junit.xml"
    setup: str | None = None
    paths: tuple[str, ...] = ()
    root: str = "."


_SCRIPT_TESTS = ("test", "tests", "test.*", "**/__tests__", "**/*.{test,spec}.*", "**/__snapshots__", "**/__mocks__")
_SCRIPT_SETTINGS = ("{jest,vitest}.config.*", ".mocharc.*")
# What comes before the project's own arguments, and after them.
_SCRIPT_RUNNERS = {
    "vitest": ("vitest run", "--reporter=junit --outputFile=junit.xml"),
    "jest": ("jest", "--ci --reporters=jest-junit"),
    "mocha": ("mocha", "--no-bail --reporter xunit --reporter-option output=junit.xml"),
    **{
        name: (f"{name} --test --test-reporter=junit --test-reporter-destination=junit.xml", "")
        for name in ("node", "tsx")
    },
}
_BY_FILE = {
    "pom.xml": Runner("mvn --batch-mode --fail-never test", "**/surefire-reports/TEST-*.xml", paths=("**/src/test",)),
    "gradlew": Runner("./gradlew --continue cleanTest test", "**/test-results/test/*.xml", paths=("**/src/test",)),
    "go.mod": Runner(
        "go run gotest.tools/gotestsum@v1.13.0 --junitfile junit.xml -- -count=1 ./...",
        paths=("**/*_test.go", "**/testdata"),
    ),
    "composer.json": Runner("vendor/bin/phpunit --log-junit junit.xml", setup="composer install", paths=("tests",)),
}
PYTEST = Runner("python -m pytest --continue-on-collection-errors --maxfail=0 --junitxml=junit.xml")


def guess_runner(folder: Path, files: Collection[str]) -> Runner | None:
    """That of the project in `folder`, or else of the only one below it that has a runner."""
    manifest = Manifest(folder, Git(folder).top, files)
    if runner := _runner(manifest):
        return runner
    marked = (path for path in files if "/" in path and basename(path) in (*_BY_FILE, "package.json"))
    places = {dirname(path) for path in marked if not (is_hidden(path) or is_aside(path) or tests_folder(path, files))}
    found = {place: runner for place in places if (runner := _runner(manifest.below(place)))}
    outermost = [place for place in found if not any(is_within(place, other) for other in found.keys() - {place})]
    return found[outermost[0]]._replace(root=outermost[0]) if len(outermost) == 1 else None


def _runner(manifest: Manifest) -> Runner | None:
    def present(paths: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(path for path in paths if any(map(matcher([path]), manifest.files)))

    runner = next((each for name, each in _BY_FILE.items() if name in manifest.files), None) or _script_runner(manifest)
    return runner and runner._replace(paths=(present(runner.paths) or runner.paths) + present(_SCRIPT_SETTINGS))


def _script_runner(manifest: Manifest) -> Runner | None:
    declared = package(manifest)
    packages = table(declared, "dependencies") | table(declared, "devDependencies")
    listed = (Call(name) for name in ("vitest", "jest", "mocha") if name in packages or name in declared)
    call = find_call(table(declared, "scripts")) or next(listed, None)
    if call is None:
        return None
    tool, (program, options) = packager(manifest), _SCRIPT_RUNNERS[call.runner]
    words = (call.variables, "" if call.runner == "node" else tool.run, program, call.arguments, options)
    reporter = [f"{tool.add} jest-junit"] if call.runner == "jest" and "jest-junit" not in packages else []
    setup = [tool.install, *reporter, *(f"{tool.script} {name}" for name in call.builds)]
    return Runner(" ".join(filter(None, words)), setup=" && ".join(setup), paths=_SCRIPT_TESTS)
