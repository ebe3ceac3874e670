import json
import shutil

import pytest
import yaml

from darwin_memo import Memory
from darwin_memo.setup.init import Choices, init
from tests.repo import QUERY, SHOP, Repo

JEST = "--ci --reporters=jest-junit"
MOCHA = "--no-bail --reporter xunit --reporter-option output=junit.xml"
VITEST = "--reporter=junit --outputFile=junit.xml"


def settings(tmp_path, files, profile="github-junit"):
    repo = Repo.bare_project(tmp_path / "shop", files)
    init(repo.path, profile, Choices(), install_from="./memo.whl")
    return yaml.safe_load((repo.path / ".darwin-memo/config.yaml").read_text())["evaluation"]


def package(**scripts):
    return json.dumps({"scripts": scripts, "devDependencies": {"jest-junit": "*"}})


@pytest.mark.parametrize(
    ("scripts", "command", "setup"),
    [
        ({"test": "eslint . && TZ=UTC jest -c unit.js --bail 1 --coverage"}, f"TZ=UTC npx jest -c unit.js {JEST}", ""),
        ({"test": "node --experimental-vm-modules node_modules/jest/bin/jest.js"}, f"NODE_OPTIONS=--experimental-vm-modules npx jest {JEST}", ""),
        ({"test": "run-s lint unit", "lint": "eslint", "unit": "c8 mocha -R spec -b -g 'a|b' test/ > log"}, f"npx mocha -g 'a|b' test/ {MOCHA}", ""),
        ({"test": "pnpm vitest run --dir src", "pretest": "npm run build", "build": "tsc"}, f"npx vitest run --dir src {VITEST}", " && npm run build"),
        ({"test": "npm run again && vitest --watch", "again": "npm test"}, f"npx vitest run {VITEST}", ""),
    ],
)  # fmt: skip
def test_the_runner_is_called_as_the_test_script_calls_it(tmp_path, scripts, command, setup):
    found = settings(tmp_path, {"package.json": package(**scripts), "test/a.js": "", "jest.config.js": ""})
    assert (found["command"], found["setup"]) == (command, f"npm install{setup}")
    assert found["paths"] == ["test", "{jest,vitest}.config.*"]


@pytest.mark.parametrize("profile", ["local", "github-pytest", "github-junit"])
def test_a_project_without_python_gets_its_runner_in_its_subfolder(tmp_path, profile):
    files = {f"{folder}/package.json": package(test="vitest") for folder in ("web", "examples/shop")}
    found = settings(tmp_path, files | {"web/a.test.js": ""}, profile)
    assert (found["root"], found["command"]) == ("web", f"npx vitest run {VITEST}")


def test_a_python_project_keeps_pytest_beside_a_front_end(tmp_path):
    found = settings(tmp_path, SHOP | {"package.json": package(test="vitest"), "a.test.js": ""}, "github-pytest")
    assert (found["command"], found["paths"]) == (None, ["tests"])


@pytest.mark.slow
def test_a_change_that_breaks_a_test_of_nodes_own_runner_is_seen(tmp_path):
    assert shutil.which("node"), "This needs Node."
    cases = """
const { test } = require("node:test"), { equal } = require("node:assert");
test("adds", () => equal(require("../add.js")(1, 2), 3));
test("loads", () => require("../add.js"));
"""
    files = {"package.json": json.dumps({"scripts": {"test": "node --test"}}), "test/add.js": cases}
    repo = Repo.bare_project(tmp_path / "shop", files | {"add.js": "module.exports = (a, b) => a + b;\n"})
    Memory.init(repo.path, setup="true")
    repo.lesson = repo.memory.add(QUERY).id
    repo.commit()
    result = repo.task({"add.js": "module.exports = (a, b) => a - b;\n"})
    assert [case.rpartition("::")[2] for case in result.broke] == ["adds"]
