"""Warns of a glob that stops short of the files that its writer probably meant."""

from darwin_memo.base.globs import is_glob, matcher
from darwin_memo.ledger.reasons import count
from darwin_memo.lessons.views import LessonView
from darwin_memo.store.folder import Store


def shallow_globs(store: Store, lesson: LessonView) -> list[str]:
    """A sentence for each such glob of a lesson. In .gitignore `*.py` reaches into folders, so people expect it to."""
    globs = [glob for glob in dict.fromkeys((*lesson.paths, *lesson.needs)) if "**" not in glob]
    head = store.git.commit("HEAD") if globs else None
    if head is None:
        return []
    files = list(store.git.tree(head, without=store.root.name))
    warnings = []
    for glob in globs:
        folder, _, name = glob.strip("/").rpartition("/")
        deeper = f"{folder}/**/{name}".removeprefix("/")
        reached = set(filter(matcher([glob]), files))
        if reached and (folder or not is_glob(name)):
            continue
        if missed := sorted(set(filter(matcher([deeper]), files)) - reached):
            warnings.append(
                f"`{glob}` does not look into folders, so it misses {count(len(missed), 'file')}, "
                f"such as {missed[0]}. To include them, write `{deeper}`."
            )
    return warnings
