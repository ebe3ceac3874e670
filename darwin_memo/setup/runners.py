"""First guesses at the test command of a project that does not use pytest."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from darwin_memo.globs import matcher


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
_BY_PACKAGE = {
    "vitest": Runner("npx vitest run --reporter=junit --outputFile=junit.xml", setup="npm ci", paths=_SCRIPT_TESTS),
    "jest": Runner(
        "npx jest --ci --reporters=jest-junit", setup="npm ci && npm install --no-save jest-junit", paths=_SCRIPT_TESTS
    ),
}
_PYTEST = Runner("python -m pytest --continue-on-collection-errors --maxfail=0 --junitxml=junit.xml")


def guess_runner(folder: Path, files: Collection[str]) -> Runner:
    manifest = (folder / "package.json").read_bytes() if (folder / "package.json").is_file() else b""
    guesses = [runner for name, runner in _BY_FILE.items() if name in files]
    guesses += [runner for name, runner in _BY_PACKAGE.items() if f'"{name}"'.encode() in manifest]
    runner = guesses[0] if guesses else _PYTEST
    present = tuple(path for path in runner.paths if any(map(matcher([path]), files)))
    return runner._replace(paths=present or runner.paths)
