"""Finds the helpers and data of the tests that lie among the code, and that a change has edited."""

import re
from collections.abc import Collection, Iterable
from posixpath import basename, splitext

from darwin_memo.tasks.evaluation.files import Files
from darwin_memo.tasks.evaluation.members import is_aside, is_hidden, is_prose
from darwin_memo.tasks.evaluation.packaging import Packaging, is_compiled_source
from darwin_memo.tasks.evaluation.suite import Project, Suite

_TELLING_NAME = re.compile(
    r"(^|[/_.-])(test(s|ing|lib|kit|case|utils?|support|helpers?)?|helpers?|support|factor(y|ies)|fixtures?|fakes?"
    r"|mocks?|stubs?|assert(s|ions)|expect(ed|ations)?|goldens?|snap(shots?)?|baselines?)([/_.-]|$)"
)
_TEST_IMPORT = re.compile(rb"^(import|from) (pytest|unittest|mock|factory|hypothesis|django\.test)\b", re.MULTILINE)
_IMPORT = re.compile(rb"^[ \t]*(?:from +\S+ +import +\([^)]*|(?:from|import) .*)", re.MULTILINE)
_QUOTED = re.compile(rb"""(?<=["'/*}])[\w.-]+(?=["'/])""")
_REGULAR_FILE = "100644"


def edited_belongings(project: Project, suite: Suite, base: str, head: str) -> list[str]:
    """Files that the tests name and the code does not. Of modules, only those that look like helpers."""
    files, packaging, tree = project.files(base), Packaging(project, base), project.tree(base)
    edited = []
    for path in project.changed(base, head):
        if path not in tree or tree[path].mode != _REGULAR_FILE or suite.covers(path):
            continue
        if not (is_prose(path) or is_compiled_source(path) or packaging.declares(path)):
            edited.append(path)
    edited_helpers = _helpers(files, edited, suite, packaging)
    edited = [path for path in edited if path in edited_helpers or not path.endswith(".py")]
    if not edited:
        return []
    modules = [path for path in tree if path.endswith(".py") and not is_hidden(path)]
    helpers = _helpers(files, modules, suite, packaging)
    tests = {path for path in modules if suite.covers(path) or path in helpers}
    code = [path for path in modules if path not in tests and not is_aside(path)]
    named_by_tests = _names_in([*files.read(*tests).values(), suite.settings.content])
    named_by_code = _names_in(files.read(*code).values())
    belongings = []
    for path in edited:
        for name in _names_for(path, tree):
            if name in named_by_code:
                break
            if name in named_by_tests:
                belongings.append(path)
                break
    return belongings


def is_plainly_for_tests(path: str) -> bool:
    """Unlike a schema or a sample configuration, which only the tests may read and which is the project's work."""
    return path.endswith(".py") or bool(_TELLING_NAME.search(path))


def _helpers(files: Files, paths: list[str], suite: Suite, packaging: Packaging) -> set[str]:
    """A module that has a test file of its own is code, and so is a pytest plugin that the project ships."""
    modules = [path for path in paths if path.endswith(".py") and not suite.covers(path)]
    tested = {basename(path).replace("test_", "").replace("_test", "") for path in suite.tests}
    helpers = set()
    for path, source in files.read(*modules).items():
        inside_package = path.split("/", 1)[-1] if path.split("/")[0] in packaging.words else path
        uses_test_tools = "pytest11" not in packaging.words and _TEST_IMPORT.search(source)
        if basename(path) not in tested and (_TELLING_NAME.search(inside_package) or uses_test_tools):
            helpers.add(path)
    return helpers


def _names_in(sources: Iterable[bytes]) -> set[str]:
    """The parts of quoted paths, and as `NAME.py` every module that is imported or named in a dotted string."""
    names = set()
    for source in sources:
        quoted = _QUOTED.findall(source)
        dotted = [name for name in quoted if b"." in name]
        names.update(quoted)
        names.update(word + b".py" for word in re.findall(rb"\w+", b" ".join(_IMPORT.findall(source) + dotted)))
    return {name.decode() for name in names}


def _names_for(path: str, tree: Collection[str]) -> list[str]:
    """What a source could call a file, the most exact first."""
    if path.endswith(".py"):
        return [basename(path.replace("/__init__.py", ".py"))]
    *folders, name = path.split("/")
    names = [name]
    while folders and "/".join((*folders, "__init__.py")) not in tree:
        names.append(folders.pop())
    return [*names, splitext(name)[1]]
