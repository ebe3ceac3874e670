"""Check a store and what it depends on, and say how to mend each thing that is wrong."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.rules.live import LiveStore
from darwin_memo.setup.doctor import Finding, contents, leaks, surroundings
from darwin_memo.setup.doctor import contents as learning
from darwin_memo.setup.doctor import surroundings as clients
from darwin_memo.setup.doctor import surroundings as hosting
from darwin_memo.store.database import require_fts5
from darwin_memo.store.folder import Store
from darwin_memo.store.writes import locked

_LOCK_SECONDS = 5


class Diagnosis(Struct, frozen=True, kw_only=True):
    ok: bool
    findings: list[Finding]


def diagnose(store: Store, *, run_programs: bool = True, evaluate: bool = False) -> Diagnosis:
    """Without `run_programs`, neither the project's interpreter nor the model is tried.

    With `evaluate`, the project is installed and tested in a fresh clone, which stands in for its own interpreter.
    """
    quiet = LiveStore(store.root)  # What it would give notice of is among the findings.
    findings = _attempt("machine", "Install that, and run doctor again.", partial(_check_machine, quiet))
    findings += _attempt("config", "Mend config.yaml. The other checks need it.", partial(_check_config, quiet))
    if _is_well(findings):
        lock = _attempt(
            "lock",
            "Wait for that process or end it; the lock is freed when it ends. Use a local disk.",
            partial(_check_lock, quiet),
        )
        findings += lock
        if _is_well(lock):
            findings += _attempt("store", "Mend that, and run doctor again.", partial(_check_store, quiet))
        in_git = "Keep the store in a git repository with a commit."
        findings += _attempt("git", in_git, partial(contents.check_git, quiet))
        findings += _attempt("workflow", in_git, partial(surroundings.check_workflows, quiet))
        findings += hosting.check_hosting(quiet)
        findings += _attempt("clients", in_git, partial(clients.check_clients, quiet))
        findings += _attempt("tests", in_git, partial(surroundings.check_tests, quiet))
        if run_programs and not evaluate:
            findings += _attempt(
                "interpreter", "Set evaluation.python in config.yaml.", partial(surroundings.check_interpreter, quiet)
            )
        another = "Choose another with `darwin-memo personal model NAME`, or `none`."
        findings += _attempt("model", another, partial(surroundings.check_model, quiet, run_programs))
        if evaluate:
            from darwin_memo.setup.doctor.rehearsal import check_evaluation

            again = "Mend that, and run `darwin-memo doctor --evaluate` again."
            findings += _attempt("evaluation", again, partial(check_evaluation, quiet, store.progress))
    return Diagnosis(ok=_is_well(findings), findings=findings)


def _is_well(findings: Iterable[Finding]) -> bool:
    return all(finding.level != "problem" for finding in findings)


def _attempt(name: str, remedy: str, check: Callable[[], Iterable[Finding]]) -> list[Finding]:
    """A check that is refused has found a problem."""
    findings: list[Finding] = []
    try:
        findings.extend(check())
    except (MemoError, OSError) as error:
        findings.append(Finding(name, "problem", str(error), remedy))
    return findings


def _check_machine(store: Store) -> Iterator[Finding]:
    yield Finding("machine", "ok", f"git {store.git.require_version()}, and SQLite {require_fts5()} with FTS5.")


def _check_config(store: Store) -> Iterator[Finding]:
    warnings: list[str] = []
    strict = Store(store.root, warnings.append).config().strict
    yield from (Finding("config", "advice", each, "Correct its name, take it out, or upgrade.") for each in warnings)
    yield Finding("config", "ok", f"config.yaml is valid{', and holds every lesson by an agent' if strict else ''}.")


def _check_lock(store: Store) -> Iterator[Finding]:
    if not os.access(store.root, os.W_OK):
        yield Finding(
            "lock", "problem", f"{store.root} is read-only, so no query can open a ticket.", "Make it writable."
        )
        return
    with locked(store.local() / "lock", min(_LOCK_SECONDS, store.config().lock_timeout)):
        yield Finding("lock", "ok", "The file system locks, and the lock is free.")


def _check_store(store: Store) -> Iterator[Finding]:
    with store.transaction() as tx:
        yield from contents.check_records(store, tx)
        yield from learning.check_learning(store, tx)
        bodies, lessons, damaged = list(tx.bodies()), contents.unvouched(tx), tx.faults()
        unconfirmed = leaks.unconfirmed_lessons(tx)
    # These take seconds in a large store, for which no agent should have to wait.
    yield from leaks.check_secrets(store, bodies, damaged)
    yield from leaks.check_private_text(store, unconfirmed)
    yield from contents.check_review(lessons)
