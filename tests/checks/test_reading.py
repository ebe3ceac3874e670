"""What counts as a new line: the same in the work tree, in the index and between commits."""

import json
import os
import subprocess
import sys

import pytest

from darwin_memo.checks.check import check
from darwin_memo.checks.findings import judge
from darwin_memo.cues import changes
from darwin_memo.ledger.records import Lesson
from darwin_memo.store.folder import Store
from tests.agents.chat import Chat
from tests.repo import Repo

RATIO = "def ratio(x):\n    return float(x)\n"


@pytest.fixture
def shop(repo):
    repo.forbid = repo.memory.add("Money is never a float.", forbid=[r"\bfloat\("], paths=["shop/**"]).id
    repo.commit({"shop/old.py": RATIO, "tools/plot.py": "size = float(9)\n"})
    return repo


def judged(repo):
    """Judges the work tree, then stages and commits it. Each must give the same."""
    store = Store.above(repo.path)
    base = repo.git("rev-parse", "HEAD")
    results = [check(store, base)]
    repo.git("add", "-A")
    results.append(check(store, base, "staged"))
    repo.commit()
    results.append(check(store, base, "commits"))
    for result in results:
        assert (result.findings, result.excused) == (results[0].findings, results[0].excused)
        assert [file.path for file in result.unread] == [file.path for file in results[0].unread]
    return results[-1]


def places(result):
    return [finding.where() for finding in result.findings]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"shop/old.py": None, "shop/new.py": RATIO}, []),
        ({"shop/old.py": "\n", "shop/new.py": "class A:\n    def ratio(x):\n        return float(x)\n"}, []),
        ({"shop/new.py": RATIO}, ["shop/new.py:2"]),
        ({"shop/old.py": None, "shop/a.py": RATIO, "shop/b.py": RATIO}, ["shop/b.py:2"]),
        ({"shop/a.py": RATIO, "shop/old.py": "def ratio(x):\n\treturn float(x)\n"}, ["shop/a.py:2"]),
        ({"tools/plot.py": None, "shop/plot.py": "size = float(9)\n"}, ["shop/plot.py:1"]),
        ({"shop/old.py": None, "tools/old.py": RATIO}, []),
    ],
    ids=["renamed", "moved and indented", "copied", "moved twice", "copied and indented", "moved in", "moved out"],
)
def test_moved_code_is_not_new_unless_it_is_a_copy_or_comes_from_outside_the_paths(shop, files, expected):
    shop.write(files)
    assert places(judged(shop)) == expected


def test_a_file_that_a_hook_reads_alone_may_have_its_lines_from_another(shop):
    shop.write({"shop/old.py": None, "shop/new.py": f"{RATIO}price = float(1)\n"})
    store = Store.above(shop.path)
    with store.transaction() as tx:
        lesson = tx.get(Lesson, shop.forbid)
    files = changes.in_work_tree(store, "HEAD", "shop/new.py")
    assert [file.path for file in files] == ["shop/new.py"]
    assert [finding.line for finding in judge([lesson], files).findings] == [3]


def test_an_agent_hears_nothing_of_lines_that_it_moves_or_merges_in(shop):
    shop.branch("work")
    shop.commit({"shop/__init__.py": "x = 1\n"})
    shop.switch("main")
    shop.commit({"shop/__init__.py": "x = 2\n", "shop/theirs.py": "float(1)\n"})
    shop.switch("work")
    chat = Chat(shop)
    chat.start()
    assert "forbids" not in str(chat.run("mv shop/old.py shop/new.py"))
    assert "forbids" not in str(chat.run("git merge main"))
    assert "float(3)" in str(chat.run("echo 'x = float(3)' > shop/__init__.py"))


@pytest.mark.parametrize("attribute", ["-diff", "binary"])
def test_a_text_file_is_read_whatever_its_attributes_say(shop, attribute):
    shop.commit({".gitattributes": f"*.lock {attribute}\n", "shop/a.lock": "float(1)\r\nb\r\n"})
    shop.write({"shop/a.lock": "float(2)\r\nfloat(1)\r\nb\r\nfloat(1)", "shop/b.lock": "\nfloat(3)\n"})
    assert places(judged(shop)) == ["shop/a.lock:1", "shop/a.lock:4", "shop/b.lock:2"]


def notebook(*sources, output="", indent=1):
    outputs = [{"output_type": "stream", "text": [output]}]
    cells = [{"cell_type": "code", "outputs": outputs, "source": source.splitlines(True)} for source in sources]
    return json.dumps({"cells": cells, "nbformat": 4}, indent=indent)


@pytest.mark.parametrize("indent", [1, None])
def test_a_notebook_is_read_by_the_source_of_its_cells(shop, indent):
    shop.memory.add("Use the logger.", forbid=[r'^print\("'])
    shop.commit({"shop/study.ipynb": notebook("old = float(0)", indent=indent)})
    cells = [
        "old = float(0)\n# darwin-memo: allow for this cell",
        'float(1)\nprint("é")',
        "# darwin-memo: allow a ratio\nfloat(2)",
    ]
    written = notebook(*cells, output="warning: float(x)", indent=indent)
    shop.write({"shop/study.ipynb": written})
    result = judged(shop)
    assert {(found.cell, found.code) for found in result.findings} == {
        ("cell 2, line 1", "float(1)"),
        ("cell 2, line 2", 'print("é")'),
    }
    for found in result.findings:
        assert found.code[:5] in written.split("\n")[found.line - 1]
    assert [(found.cell, found.excuse) for found in result.excused] == [("cell 3, line 2", "a ratio")]


def test_it_says_what_it_did_not_read_where_a_pattern_applies(shop, monkeypatch):
    monkeypatch.setattr(changes, "_MAX_FILE_BYTES", 100)
    shop.commit({".gitattributes": "*.lock -diff\n"})
    shop.write({"shop/a.bin": "\0float(1)", "shop/b.lock": "float(1)\n" * 20, "shop/c.ipynb": "<<<", "d.bin": "\0"})
    Repo.bare_project(shop.path / "shop/vendor", {"a.py": "float(1)\n"})
    (shop.path / "shop/link.py").symlink_to("float(1)")
    assert "shop/a.bin: not read (binary)" in shop.cli("check").stdout
    assert shop.json("check")["unread"][0] == {"path": "shop/a.bin", "reason": "binary"}
    result = judged(shop)
    assert result.findings == []
    assert [file.reason for file in result.unread] == ["binary", "too large", "not a valid notebook", "a submodule"]


def test_a_submodule_that_is_only_dirty_is_no_change(shop):
    vendor = Repo.bare_project(shop.path / "shop/vendor", {"a.py": "\n"})
    shop.commit()
    vendor.write({"a.py": "float(1)\n"})
    assert changes.in_work_tree(Store.above(shop.path), "HEAD") == []


def test_an_unreadable_file_hides_no_other(shop):
    shop.write({"shop/old.py": "changed\n", "shop/secret.py": "\n", "shop/calc.py": "float(1)\n"})
    for name in ("old", "secret"):
        (shop.path / f"shop/{name}.py").chmod(0)
    unprivileged = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.getuid() == 0 else []
    command = [*unprivileged, sys.executable, "-m", "darwin_memo", "check", "--json"]
    result = json.loads(subprocess.run(command, cwd=shop.path, capture_output=True).stdout)
    assert [(finding["path"], finding["line"]) for finding in result["findings"]] == [("shop/calc.py", 1)]
    assert result["unread"] == [{"path": f"shop/{name}.py", "reason": "unreadable"} for name in ("old", "secret")]


def test_many_or_long_untracked_files_hide_nothing(shop):
    shop.write({f"gen/{number}.py": "x\n" for number in range(2001)})
    shop.write({"shop/new.py": "x = 1234567890\n" * 200_000 + "float(1)\n"})
    assert places(shop.memory.check()) == ["shop/new.py:200001"]
    assert changes.in_work_tree(Store.above(shop.path), "HEAD")[-1].unread == "too many untracked files"


def test_it_leaves_the_index_and_the_work_tree_as_they_are(shop):
    shop.commit({"shop/a.bin": "\0", "shop/a.ipynb": notebook("x")})
    shop.write({"shop/new.py": "float(1)\n"})
    for name in ("shop/old.py", "shop/a.bin", "shop/a.ipynb"):
        os.utime(shop.path / name, (1, 1))
    index = (shop.path / ".git/index").read_bytes()
    shop.cli("check", code=1)
    assert [file.path for file in changes.in_work_tree(Store.above(shop.path), "HEAD")] == ["shop/new.py"]
    assert (shop.path / ".git/index").read_bytes() == index
    assert shop.git("status", "--porcelain") == "?? shop/new.py"
