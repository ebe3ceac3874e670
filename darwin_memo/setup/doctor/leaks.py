"""Finds private text in the store. A finding names the place, and never the text."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import msgspec

from darwin_memo.base import text
from darwin_memo.base.secrets import mask, secret_variables
from darwin_memo.github.comments import without_mail
from darwin_memo.ledger.records import Abstention, Decision, Lesson, Record, Settlement, cues_of, short
from darwin_memo.ledger.wording import count, first_few
from darwin_memo.lessons.forget import erased_event_content, files_with_phrases
from darwin_memo.rules.discovery import is_ignored
from darwin_memo.setup.doctor import Finding
from darwin_memo.store import codec, scan
from darwin_memo.store.config import CONFIG_LIMIT
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

_REVOKE = "Revoke it, since git history keeps it."
_HISTORY = "Git history keeps what was committed, so revoke any secret in it."
# Fields that hold only ids, hashes and fixed words.
_FIELDS_WITHOUT_TEXT = frozenset(
    """type id at salt batch replaces lesson ticket tickets served caller fingerprint commit base head enrolled
    removed replay entries reports leaves transaction signature statement""".split()
)
_COMMENT_URL = re.compile(r"https?://\S+/pull/[0-9]+#\S+")
# What release 0.2.0 took from a repair: up to five files, and an error's first words with gaps or a failed test.
_MAX_REPAIR_PATHS = 5
_REPAIR_CUE = re.compile(r"\^\(FAILED\|ERROR\) .+\\b|(?:[^\\.+*?()|\[\]{}^$]|\\\W| \.\* )+")


class Unconfirmed(NamedTuple):
    """A lesson that no person has confirmed or approved since. `is_served` holds if it or a later version is."""

    lesson: Lesson
    is_served: bool


def check_secrets(store: Store, bodies: Sequence[tuple[str, bytes]], damaged: Iterable[str]) -> Iterator[Finding]:
    leaks = []
    settings = text.read_text(store.root / "config.yaml", CONFIG_LIMIT)
    if mask(settings) != settings:
        leaks.append(("config.yaml", "a secret", "Then take it from the environment instead."))
    variables = _private_variables(store)
    for identifier, body in bodies:
        record = codec.decode(body)
        secret = "a secret" if _holds_secret(body) else _variable_in(record, variables)
        if not secret:
            continue
        if isinstance(record, Lesson) or not _holds_secret(erased_event_content(body)):
            remedy = f"Then run `darwin-memo forget {short(identifier)}`, and commit."
        else:
            remedy = "This part of an event cannot be erased."
        leaks.append((codec.path_of(record), secret, remedy))
    for path in damaged:
        content = scan.readable_text(store.root / path)
        if mask(content) != content:
            leaks.append((path, "a secret", "Then mend the file, or forget the lesson by its name."))
    for path, secret, remedy in leaks:
        yield Finding("secrets", "problem", f"{store.root.name}/{path} holds {secret}.", f"{_REVOKE} {remedy}")
    if not leaks:
        yield Finding("secrets", "ok", "No known kind of secret is stored.")


def _private_variables(store: Store) -> dict[str, str]:
    """The secret variables of this shell, without stock values that the project has committed anyway."""
    variables = {}
    for name, value in secret_variables(os.environ).items():
        if "\n" in value or not files_with_phrases(store, [value], "HEAD"):
            variables[name] = value
    return variables


def _holds_secret(body: bytes) -> bool:
    return any(mask(value) != value for value in _texts(msgspec.json.decode(body)))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, dict):
        for name in value.keys() - _FIELDS_WITHOUT_TEXT:
            yield from _texts(value[name])


def _variable_in(record: Record, variables: dict[str, str]) -> str | None:
    """Name the variable whose value is in a lesson, or where a test's id can stand. Pytest escapes all but ASCII."""
    if isinstance(record, Settlement):
        groups = (record.fixed, record.broke, record.flaky, record.waived, record.reproduced, record.repaired)
        test_ids: list[str] = []
        for cases in (*groups, record.still_broken):
            if cases:
                test_ids += cases.ids
        content = "\n".join(test_ids)
    elif isinstance(record, Abstention):
        content = record.reason
    elif isinstance(record, Lesson):
        content = "\n".join((record.text, *(record.on_error or ())))
    else:
        return None
    for name, value in variables.items():
        start = value[:100]  # A settlement cuts long names.
        if start in content or start.encode("unicode_escape").decode() in content:
            return f"the value of ${name}"
    return None


def unconfirmed_lessons(tx: Transaction) -> list[Unconfirmed]:
    confirmed_at = {}
    for decision in tx.every(Decision):
        account = tx.state.follow(decision.lesson)
        if account and decision.action in ("confirm", "approve") and not decision.by:
            confirmed_at[account.id] = decision.seq
    unconfirmed = []
    for lesson, _ in tx.lessons():
        account = tx.state.follow(lesson.id)
        if account is None:
            unconfirmed.append(Unconfirmed(lesson, is_served=False))
        elif lesson.seq > confirmed_at.get(account.id, -1):
            unconfirmed.append(Unconfirmed(lesson, is_served=account.status == "active"))
    return unconfirmed


def check_private_text(store: Store, lessons: Sequence[Unconfirmed]) -> Iterator[Finding]:
    """What earlier releases stored without being asked to. A person's `confirm` ends each finding."""
    for file, rules in _from_ignored_files(store, lessons).items():
        message = f"{count(len(rules), 'lesson')} came from {file}, which git ignores."
        yield Finding("privacy", "problem", message, _remedy(rules))
    mailed = [suspect for suspect in lessons if _holds_mail(suspect.lesson)]
    if mailed:
        message = f"A mail's signature or header is part of {_named(mailed)}."
        yield Finding("privacy", "problem", message, _remedy(mailed, again=True))
    repaired = [suspect for suspect in lessons if _may_hold_repair(suspect)]
    if repaired:
        message = (
            f"An agent's {_named(repaired)} may have a failed command's words as `on_error`, or a repair's files as "
            "paths, which release 0.2.0 attached unasked."
        )
        yield Finding("privacy", "advice", message, _remedy(repaired, again=True))


def _named(lessons: Sequence[Unconfirmed]) -> str:
    noun = "lessons" if len(lessons) > 1 else "lesson"
    return f"{noun} {first_few([short(suspect.lesson.id) for suspect in lessons])}"


def _remedy(lessons: Sequence[Unconfirmed], *, again: bool = False) -> str:
    ids = " ".join(short(suspect.lesson.id) for suspect in lessons)
    add = ", add what still holds anew," if again else ""
    remedy = f"Read with `darwin-memo why ID`. To erase, run `darwin-memo forget {ids}`{add} and commit. {_HISTORY}"
    if any(suspect.is_served for suspect in lessons):
        remedy += " To keep one as it is, run `darwin-memo confirm ID`."
    return remedy


def _from_ignored_files(store: Store, lessons: Sequence[Unconfirmed]) -> dict[str, list[Unconfirmed]]:
    imported = defaultdict(list)
    for suspect in lessons:
        if suspect.lesson.source and (suspect.lesson.rule or suspect.lesson.batch):
            imported[suspect.lesson.source].append(suspect)
    by_file = {}
    for source, rules in imported.items():
        name = _source_file(store, source, [suspect.lesson for suspect in rules])
        if name and is_ignored(store.project, name):
            by_file[name] = rules
    return by_file


def _source_file(store: Store, source: str, lessons: Collection[Lesson]) -> str | None:
    """The file of the project that these lessons came from, unless a person named it."""
    imports = {lesson.rule.via for lesson in lessons if lesson.rule}
    if "\0" in source or source in imports:
        return None
    if not imports and not os.path.islink(store.project / source):
        return None
    name = os.path.relpath(os.path.realpath(store.project / source), store.project)
    return None if name.startswith("../") else name


def _holds_mail(lesson: Lesson) -> bool:
    return bool(_COMMENT_URL.fullmatch(lesson.source or "")) and without_mail(lesson.text) != lesson.text.rstrip()


def _may_hold_repair(suspect: Unconfirmed) -> bool:
    """Whether a cue or the paths look as if release 0.2.0 had taken them from a repair.

    No record says who chose them, so this goes by their shape, and by whether the text speaks of them.
    """
    lesson = suspect.lesson
    is_copied = lesson.rule or lesson.batch or lesson.derived or lesson.amended or lesson.source == "notes"
    if lesson.origin != "agent" or lesson.release or is_copied:
        return False
    wording = f"{lesson.text} {lesson.when or ''}".lower()
    cues = cues_of(lesson)
    if cues.keys() == {"on_error"} and len(cues["on_error"]) == 1:
        (cue,) = cues["on_error"]
        if _REPAIR_CUE.fullmatch(cue) and not all(word in wording for word in re.findall(r"\w+", cue.lower())):
            return True
    if not suspect.is_served or not 0 < len(lesson.paths) <= _MAX_REPAIR_PATHS:
        return False
    files = [PurePosixPath(path) for path in lesson.paths]
    return all(file.suffix and "*" not in str(file) and file.stem.lower() not in wording for file in files)
