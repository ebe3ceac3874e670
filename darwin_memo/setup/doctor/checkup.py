"""Check a store and what it depends on, and say how to mend each thing that is wrong."""

import os
from collections.abc import Iterable, Iterator

from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.rules.live import LiveStore
from darwin_memo.setup.doctor import Finding, contents, leaks, surroundings
from darwin_memo.store.database import require_fts5
from darwin_memo.store.folder import Store
from darwin_memo.store.writes import locked

_LOCK_SECONDS = 5


class Diagnosis(Struct, frozen=True, kw_only=True):
    ok: bool
    findings: list[Finding]


def diagnose(store: Store, *, run_programs: bool = True, evaluate: bool = False) -> Diagnosis:
    """Run every check. Without `run_programs`, neither the project's interpreter nor the model is tried.

    With `evaluate`, the project is installed and tested in a fresh clone, which stands in for its own interpreter.
    """
    quiet = LiveStore(store.root)  # What it would give notice of is among the findings.
    findings = _run("machine", _check_machine(quiet), "Install that, and run doctor again.")
    findings += _run("config", _check_config(quiet), "Mend config.yaml. The other checks need it.")
    if _has_problem(findings):
        return Diagnosis(ok=False, findings=findings)
    remedy = "Wait for that process or end it; the lock is freed when it ends. Use a local disk."
    findings += _run("lock", _check_lock(quiet), remedy)
    if not _has_problem(findings):
        findings += _run("store", _check_store(quiet), "Mend that, and run doctor again.")
    remedy = "Keep the store in a git repository with a commit."
    findings += _run("git", contents.check_git(quiet), remedy)
    findings += _run("workflow", surroundings.check_workflows(quiet), remedy)
    findings += surroundings.check_hosting(quiet)
    findings += _run("clients", surroundings.check_clients(quiet), remedy)
    findings += _run("tests", surroundings.check_tests(quiet), remedy)
    if run_programs and not evaluate:
        findings += _run("interpreter", surroundings.check_interpreter(quiet), "Set evaluation.python in config.yaml.")
    remedy = "Choose another with `darwin-memo personal model NAME`, or `none`."
    findings += _run("model", surroundings.check_model(quiet, run_programs), remedy)
    if evaluate:
        from darwin_memo.setup.doctor.rehearsal import check_evaluation

        remedy = "Mend that, and run `darwin-memo doctor --evaluate` again."
        findings += _run("evaluation", check_evaluation(quiet, store.progress), remedy)
    return Diagnosis(ok=not _has_problem(findings), findings=findings)


def _run(name: str, check: Iterator[Finding], remedy: str) -> list[Finding]:
    """Collect a check's findings. It is a generator, so it only runs here, where an error becomes one more finding."""
    findings: list[Finding] = []
    try:
        findings.extend(check)
    except (MemoError, OSError) as error:
        findings.append(Finding(name, "problem", str(error), remedy))
    return findings


def _has_problem(findings: Iterable[Finding]) -> bool:
    return any(finding.level == "problem" for finding in findings)


def _check_machine(store: Store) -> Iterator[Finding]:
    yield Finding("machine", "ok", f"git {store.git.require_version()}, and SQLite {require_fts5()} with FTS5.")


def _check_config(store: Store) -> Iterator[Finding]:
    warnings: list[str] = []
    config = Store(store.root, warnings.append).config()
    for warning in warnings:
        yield Finding("config", "advice", warning, "Correct its name, take it out, or upgrade.")
    strictness = ", and holds every lesson by an agent" if config.strict else ""
    yield Finding("config", "ok", f"config.yaml is valid{strictness}.")


def _check_lock(store: Store) -> Iterator[Finding]:
    if not os.access(store.root, os.W_OK):
        message = f"{store.root} is read-only, so no query can open a ticket."
        yield Finding("lock", "problem", message, "Make it writable.")
        return
    with locked(store.local() / "lock", min(_LOCK_SECONDS, store.config().lock_timeout)):
        yield Finding("lock", "ok", "The file system locks, and the lock is free.")


def _check_store(store: Store) -> Iterator[Finding]:
    with store.transaction() as tx:
        yield from contents.check_records(store, tx)
        yield from contents.check_learning(store, tx)
        bodies = list(tx.bodies())
        unreviewed = contents.unreviewed_lessons(tx)
        damaged = tx.faults()
        unconfirmed = leaks.unconfirmed_lessons(tx)
    # These take seconds in a large store, for which no agent should have to wait.
    yield from leaks.check_secrets(store, bodies, damaged)
    yield from leaks.check_private_text(store, unconfirmed)
    yield from contents.check_review(unreviewed)
