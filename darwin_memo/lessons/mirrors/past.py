"""What git remembers of rule files, and of lessons that were forgotten."""

from darwin_memo.ledger.records import Lesson, Record
from darwin_memo.lessons.importers.wording import spelled
from darwin_memo.store import codec, commits
from darwin_memo.store.folder import Store


def was_deleted(store: Store, name: str, revision: str = "HEAD") -> bool:
    """Of a file that is not there. One that git never had may be on another machine, or outside a sparse checkout."""
    git, path = store.git, f":(literal){name}"
    had = git.ask("rev-list", "-1", revision, "--", path)
    return bool(had) and not (revision == "HEAD" and (git.ask("ls-files", "-t", "--", path) or "").startswith("S"))


def ever_said(store: Store, name: str, revision: str = "HEAD") -> str:
    """Every line that the file has had, `spelled`."""
    options = ("--patch", "--unified=0", "--format=", "--no-color", "--no-ext-diff", "--no-textconv")
    log = store.git.ask("log", *options, revision, "--", f":(literal){name}") or ""
    return spelled("\n".join(line[1:] for line in log.split("\n") if line.startswith("+")))


def erased_imports(store: Store, forgotten: set[str], revision: str = "HEAD") -> list[Lesson]:
    """Those that were committed first. A receipt from release 0.1.0 does not say which rule it was for."""
    name, paths = store.root.name, {codec.lesson_path(each) for each in forgotten}
    # An erased file is a modified one, and few others are.
    listing = ("--format=%x01%P", "--name-only", "--relative", "--no-renames", "--diff-filter=M")
    log = store.git.ask("log", *listing, revision, "--", f"{name}/lessons") if paths else None
    found: list[Record | None] = []
    for entry in (log or "").split("\x01")[1:]:
        parents, *changed = entry.split("\n")
        erased = sorted(paths.intersection(path.removeprefix(f"{name}/") for path in changed))
        found += map(commits.parsed, erased, commits.contents(store, parents.split()[0], erased) if erased else ())
    return [each for each in found if isinstance(each, Lesson) and (each.rule or each.batch)]
