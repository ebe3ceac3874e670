"""Lessons that need no model, since they can be counted."""

from darwin_memo.learn.ci_steps import ci_steps
from darwin_memo.learn.edits import read_stories
from darwin_memo.learn.evidence import Evidence
from darwin_memo.learn.forgotten import forgotten_commands
from darwin_memo.learn.guides import guides
from darwin_memo.learn.obligations import obligations
from darwin_memo.learn.targets import read_targets
from darwin_memo.learn.tracked import Tracked
from darwin_memo.lessons.draft import Draft
from darwin_memo.store.folder import Store


def counted_drafts(store: Store, evidence: Evidence) -> list[Draft]:
    """Each has its `evidence`, and in `source` its figures: a sentence to show beside it.

    The figures stay out of the text, so that a later run words the same lesson in the same way.
    """
    store.progress("Counting obligations and forgotten commands")
    stories = read_stories(store, evidence.recent)
    tracked = Tracked.whole(store.git, evidence.tip)
    files = [path.removeprefix(tracked.project) for path in tracked.files if path.startswith(tracked.project)]
    steps = ci_steps(tracked, [])
    commands = forgotten_commands(stories, steps, read_targets(tracked), files)
    written = guides(tracked) + [step.piece() for step in steps]
    return [*commands, *obligations(stories, files, written)]
