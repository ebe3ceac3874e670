"""Repositories that must simply work."""

import subprocess
import sys

import pytest

from darwin_memo import Memory
from tests.repo import ADD, BAD, GOOD, LESSON, QUERY, SHOP, TESTS, Repo, make_venv

SRC = {name.replace("shop/", "src/shop/"): content for name, content in SHOP.items()}
FINDER = """
import importlib.util, sys
class Finder:
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name == "shop":
            return importlib.util.spec_from_file_location(name, {origin!r})
sys.meta_path.append(Finder)
"""


def test_a_src_layout(project):
    assert project(instead=SRC).task({"src/shop/calc.py": BAD}).broke == [ADD]


@pytest.mark.slow
@pytest.mark.parametrize("place", ["shop/tests/test_calc.py", "shop/test_calc.py", "shop/calc_test.py", "test_calc.py"])
def test_tests_inside_the_package_or_beside_it(project, place):
    repo = project({"tests/test_calc.py": None, place: TESTS})
    assert repo.task({"shop/calc.py": BAD, place: "def test_add():\n    pass\n"}).broke == [f"{place}::test_add"]


@pytest.mark.slow
def test_a_root_conftest_gives_its_fixtures(project):
    conftest = "import pytest\n@pytest.fixture\ndef three():\n    return 3\n"
    tests = TESTS.replace("test_add()", "test_add(three)").replace("== 3", "== three")
    assert project({"conftest.py": conftest, "tests/test_calc.py": tests}).task({"shop/calc.py": BAD}).broke == [ADD]


@pytest.mark.slow
@pytest.mark.parametrize("style", ["path", "finder", "copy"])
def test_an_install_of_the_work_tree_does_not_leak_into_a_side(project, monkeypatch, style):
    folder = {"path": "code/shop", "finder": "odd_name", "copy": "src/shop"}[style]
    child = "import subprocess, sys\ndef test_child():\n    subprocess.run([sys.executable, '-c', 'from shop.calc import *; assert add(1, 2) == 3'], check=True)\n"
    files = {name.replace("shop/", f"{folder}/"): content for name, content in SHOP.items()}
    repo = project({"tests/test_child.py": child}, instead=files)
    site = make_venv(repo.path / ".venv")
    monkeypatch.delenv("VIRTUAL_ENV")
    if style == "path":
        (site / "shop.pth").write_text(f"{repo.path / 'code'}\n")
    elif style == "finder":
        (site / "__editable___shop_finder.py").write_text(FINDER.format(origin=str(repo.path / folder / "__init__.py")))
        (site / "shop.pth").write_text("import __editable___shop_finder\n")
    else:
        Repo(site).write({"shop/__init__.py": "", "shop/calc.py": GOOD})
    assert repo.task({f"{folder}/calc.py": BAD}).broke == [ADD, "tests/test_child.py::test_child"]


@pytest.mark.slow
def test_setup_gives_each_side_an_environment_of_its_own(project, project_venv):
    setup = 'cp code.txt "$(echo "$VIRTUAL_ENV"/lib/*/site-packages)/built.py"'
    repo = project(
        {"code.txt": GOOD, "tests/test_calc.py": TESTS.replace("shop.calc", "built")}, evaluation={"setup": setup}
    )
    assert repo.task({"code.txt": BAD}).broke == [ADD]
    assert not list(project_venv.rglob("built.py"))


@pytest.mark.slow
def test_the_interpreter_setting_comes_before_the_active_environment(project, tmp_path):
    (make_venv(tmp_path / "chosen") / "only_here.py").write_text("")
    repo = project(
        {"tests/conftest.py": "import only_here\n"}, evaluation={"python": str(tmp_path / "chosen/bin/python")}
    )
    assert repo.task({"shop/calc.py": BAD}).broke == [ADD]


@pytest.mark.slow
def test_the_plugins_of_the_project(project, tmp_path):
    tests = """
        import pathlib, pytest
        from shop.calc import add
        @pytest.fixture
        def anyio_backend():
            return "asyncio"
        @pytest.mark.anyio
        async def test_async():
            assert add(1, 2) == 3
        @pytest.mark.xdist_group("one")
        def test_grouped():
            assert add(1, 2) == 3
        tries = []
        def test_second_try():
            tries.append(1)
            assert len(tries) > 1
    """
    options = "-n 2 --dist loadgroup --reruns 1 --cov=shop --cov-fail-under=100 -p no:hypothesispytest"
    repo = project({"tests/test_plugins.py": tests, "pytest.ini": f"[pytest]\naddopts = {options}\n"})
    result = repo.task({"shop/calc.py": BAD}, python=sys.executable)
    assert result.broke == [ADD, "tests/test_plugins.py::test_async", "tests/test_plugins.py::test_grouped"]
    assert result.flaky == ["tests/test_plugins.py::test_second_try"]


AWKWARD = {
    "pyproject.toml": '[tool.pytest.ini_options]\nfilterwarnings = ["error"]\naddopts = "--strict-config"\n',
    "tests/conftest.py": "import shop\n",
    "tests/test_calc.py": """
        import unittest, warnings, pytest
        from shop.calc import add
        @pytest.mark.parametrize("name", ["a::b", "c/d", "größe", __file__])
        def test_ids(name):
            assert add(1, 2) == 3
        def test_warning():
            if add(1, 2) != 3:
                warnings.warn("careful")
        class TestOld(unittest.TestCase):
            def test_sub(self):
                for number in (0, 1):
                    with self.subTest(number):
                        self.assertEqual(add(1, number), 1 + number)
            @unittest.expectedFailure
            def test_expected(self):
                self.assertEqual(add(1, 2), -1)
    """,
}


@pytest.mark.parametrize("version", ["7.0.1", "8.3.5", "ours"])
def test_awkward_ids_warnings_and_subtests_from_pytest_7_to_9(
    project, tmp_path, monkeypatch, installer_environment, version
):
    if version != "ours":
        site = make_venv(tmp_path / "old", modules=())
        install = [sys.executable, "-m", "pip", "install", "-q", "--target", site, f"pytest=={version}"]
        subprocess.run(install, check=True, env=installer_environment)
        monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "old"))
    repo = project(AWKWARD)
    result = repo.task({"shop/calc.py": BAD})
    names = [
        "TestOld::test_sub",
        *(f"test_ids[{each}]" for each in ("<checkout>/tests/test_calc.py", "a::b", "c/d", r"gr\xf6\xdfe")),
        "test_warning",
    ]
    assert result.broke == [f"tests/test_calc.py::{name}" for name in names]
    assert result.fixed == ["tests/test_calc.py::TestOld::test_expected"]
    assert repo.task({"shop/__init__.py": "1 / 0\n"}).broke == result.fixed


@pytest.mark.slow
def test_a_generated_and_ignored_version_file(project):
    repo = project(
        {".gitignore": "_version.py\n", "shop/__init__.py": "from ._version import v\n", "shop/_version.py": "v = 1\n"}
    )
    assert repo.task({"shop/calc.py": BAD}).broke == [ADD]


@pytest.mark.slow
def test_each_side_gets_its_own_commit_of_a_submodule(project, tmp_path):
    library = Repo.bare_project(tmp_path / "library", {"maths.py": GOOD})
    repo = project({"shop/calc.py": "from vendored.maths import *\n"})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", library.path, "vendored")
    repo.commit()
    repo.memory.query(QUERY)
    Repo(repo.path / "vendored").commit({"maths.py": BAD})
    repo.commit()
    assert repo.memory.evaluate().broke == [ADD]


@pytest.mark.slow
@pytest.mark.parametrize("store_at", [".", "services/back end"])
def test_a_project_in_a_subfolder_with_spaces_in_its_path(tmp_path, store_at):
    repo = Repo.bare_project(
        tmp_path / "my répo", {f"services/back end/{name}": content for name, content in SHOP.items()}
    )
    memory = Memory.init(repo.path / store_at)
    memory.add(LESSON)
    repo.commit()
    memory.query(QUERY)
    repo.commit({"services/back end/shop/calc.py": BAD})
    assert memory.path == repo.path / store_at / ".darwin-memo"
    assert memory.evaluate().broke == [ADD]


@pytest.mark.slow
def test_a_linked_worktree_that_is_dirty_stays_as_it_was(project, tmp_path):
    project().git("worktree", "add", "-b", "work", tmp_path / "linked")
    repo = Repo(tmp_path / "linked")
    repo.memory.query(QUERY)
    repo.commit({"shop/calc.py": BAD})
    repo.write({"shop/calc.py": GOOD, "staged.txt": "x", "tests/test_untracked.py": "assert 0\n"})
    repo.git("add", "staged.txt")

    def snapshot():
        return [
            repo.git(*each)
            for each in (("status", "--short", "--ignored"), ("diff",), ("worktree", "list"), ("for-each-ref",))
        ]

    before = snapshot()
    assert repo.memory.evaluate(settle=False).broke == [ADD]
    assert snapshot() == before


@pytest.mark.slow
def test_only_the_testpaths_run_but_their_helpers_are_fixed_too(project):
    files = {
        "pytest.ini": "[pytest]\ntestpaths = tests/unit\n",
        "tests/test_calc.py": None,
        "tests/unit/test_calc.py": TESTS.replace("== 3", "== THREE") + "\nfrom tests.helper import THREE\n",
        "tests/helper.py": "THREE = 3\n",
        "tests/live/test_live.py": "import os\nos._exit(1)\n",
    }
    result = project(files).task({"shop/calc.py": BAD, "tests/helper.py": "THREE = -1\n"})
    assert result.broke == ["tests/unit/test_calc.py::test_add"]
