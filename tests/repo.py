"""A real git repository for a test to work in."""

import contextlib
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import textwrap
import venv
from pathlib import Path

from click.testing import CliRunner

from darwin_memo import Memory
from darwin_memo.cli.main import cli

ROOT = Path(__file__).parents[1]
LESSON = "Round money with Decimal in the billing code."
QUERY = "billing money rounding"

GOOD = "def add(a, b):\n    return a + b\n\n\ndef double(a):\n    return 2 * a\n"
BAD = GOOD.replace("a + b", "a - b")
TESTS = """\
from shop.calc import add, double


def test_add():
    assert add(1, 2) == 3


def test_double():
    assert double(2) == 4
"""
ADD = "tests/test_calc.py::test_add"
DOUBLE = "tests/test_calc.py::test_double"
SHOP = {
    ".gitignore": "__pycache__/\n.venv/\n",
    "pyproject.toml": '[project]\nname = "shop"\nversion = "1"\n',
    "shop/__init__.py": "",
    "shop/calc.py": GOOD,
    "tests/test_calc.py": TESTS,
}


def make_venv(folder, modules=("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py")):
    """An environment with pytest alone, which starts several times faster than ours. Returns its site-packages."""
    venv.create(folder, symlinks=True)
    site = next(folder.glob("lib/*/site-packages"))
    for name in modules:
        origin = Path(importlib.util.find_spec(name).origin)
        source = origin.parent if origin.name == "__init__.py" else origin
        for each in (source, *source.parent.glob(f"{name}-*.dist-info")):
            (site / each.name).symlink_to(each)
    # Its processes are so short that collecting their garbage only costs time.
    (site / "no-collection.pth").write_text("import atexit, gc; gc.disable(); atexit.register(gc.freeze)\n")
    return site


def assert_abstains(repo, result, words):
    assert result.result == "abstained"
    assert words in result.reason
    assert repo.energy() == 1
    assert [ticket.status for ticket in repo.memory.tickets(all=True)] == ["pending"]


def checked(done, code):
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


class Repo:
    def __init__(self, path):
        self.path = Path(path)

    @classmethod
    def create(cls, path, files=SHOP, lesson=LESSON, config=None):
        """A project with a committed store that holds one lesson."""
        repo = cls.bare_project(path, files)
        Memory.init(repo.path)
        repo.configure(**(config or {}))
        repo.lesson = repo.memory.add(lesson).id if lesson else None
        repo.commit(message="Add darwin-memo")
        return repo

    @classmethod
    def bare_project(cls, path, files=SHOP):
        repo = cls(path)
        repo.path.mkdir(parents=True, exist_ok=True)
        repo.git("init", "-q", "-b", "main")
        repo.commit(files, "Start")
        return repo

    def copy(self, path):
        """The same project, with the same ids, in another folder."""
        repo = Repo(shutil.copytree(self.path, path, symlinks=True))
        repo.lesson = self.lesson
        repo.git("update-index", "-q", "--refresh")
        return repo

    @property
    def memory(self):
        return Memory.open(self.path)

    @property
    def store(self):
        return self.path / ".darwin-memo"

    def git(self, *args, check=True, **env):
        done = subprocess.run(
            ["git", *map(str, args)], cwd=self.path, capture_output=True, text=True, env=os.environ | env
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return done.stdout.strip()

    def write(self, files):
        for name, content in files.items():
            path = self.path / name
            if content is None:
                path.unlink(missing_ok=True)
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(textwrap.dedent(content), encoding="utf-8")

    def commit(self, files=None, message="Work", date=None):
        self.write(files or {})
        self.git("add", "-A")
        dated = {"GIT_COMMITTER_DATE": f"{date}T12:00:00Z"} if date else {}
        self.git("commit", "-q", "--allow-empty", "-m", message, **dated)
        return self.git("rev-parse", "HEAD")

    def branch(self, name, start="HEAD"):
        self.git("switch", "-q", "-c", name, start)

    def switch(self, name):
        self.git("switch", "-q", name)

    def configure(self, **sections):
        import yaml

        path = self.store / "config.yaml"
        settings = yaml.safe_load(path.read_text())
        for name, values in sections.items():
            settings[name] = settings.get(name, {}) | values if isinstance(values, dict) else values
        if sections:
            path.write_text(yaml.safe_dump(settings))

    def task(self, files, query=QUERY, may_abstain=False, **options):
        """Query, commit a change and evaluate it."""
        self.memory.query(query)
        self.commit(files)
        result = self.memory.evaluate(**options)
        assert may_abstain or result.result != "abstained", result.reason
        return result

    def energy(self, lesson=None):
        return self.memory.why(lesson or self.lesson).energy

    def records(self):
        return {
            path: path.read_bytes()
            for folder in ("lessons", "events")
            for path in (self.store / folder).rglob("*.json")
        }

    def cli(self, *args, code=0, feed=None, **env):
        """Runs a command in this process, since starting Python costs more than most commands do."""
        if "hook" in args[:2]:  # A hook reads its file descriptors and forks.
            return self.process(*args, code=code, feed=feed, **env)
        words = list(map(str, args))
        with contextlib.chdir(self.path):
            result = CliRunner().invoke(cli, words, feed, env, catch_exceptions=False, prog_name="darwin-memo")
        return checked(subprocess.CompletedProcess(words, result.exit_code, result.stdout, result.stderr), code)

    def process(self, *args, code=0, feed=None, **env):
        """Runs a command in a process of its own: for threads, signals, start-up and variables that Python reads."""
        command = [sys.executable, "-m", "darwin_memo", *map(str, args)]
        done = subprocess.run(
            command, cwd=self.path, input=feed or "", capture_output=True, text=True, env=os.environ | env
        )
        return checked(done, code)

    def json(self, *args, **options):
        return json.loads(self.cli(*args, "--json", **options).stdout)
