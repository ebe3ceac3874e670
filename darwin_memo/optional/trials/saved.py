"""Stores a trial's plan and runs, and puts them into an export.

They stay in `local/trials`, since the plan names a command and the logs quote an agent.
"""

from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.records import Commit, Id
from darwin_memo.lessons import inspect
from darwin_memo.store.folder import Store

# Only stored trials of releases before 0.3.0 have the arm `irrelevant`.
Arm = Literal["none", "file", "memory", "irrelevant"]
ARMS: tuple[Arm, ...] = ("none", "file", "memory")


class TrialTask(Struct, frozen=True, kw_only=True):
    """A past task with the lessons that exist for it. `decoys` were those of the arm `irrelevant`.

    `later` says that one of `lessons` was written after the task. `in_files` are the files of the checkout that hold
    a lesson's words, where every arm can read them.
    """

    commit: Commit
    lessons: tuple[Id, ...]
    decoys: tuple[Id, ...] = ()
    later: bool
    in_files: tuple[str, ...] = ()


class Trial(Struct, kw_only=True):
    """`unserved` counts the commits that were passed over because they had no lesson.

    With a `client`, the lessons came through its rule file and its hooks, and otherwise in the prompt.
    """

    id: Id
    at: str
    agent: str
    lesson: str | None
    whole_suite: bool
    seed: int = 0
    tasks: list[TrialTask] = []
    unserved: int = 0
    client: str | None = None


class StoreChanges(Struct, frozen=True, kw_only=True):
    """What became of lessons in the trial's own store during one task. A merged lesson counts as `dropped`."""

    caught: tuple[Id, ...] = ()
    added: tuple[Id, ...] = ()
    reworded: tuple[Id, ...] = ()
    dropped: tuple[Id, ...] = ()


class Run(Struct, frozen=True, kw_only=True):
    """`resolved` and `regressed` are None where the evaluation abstained. Release 0.1.0 gives no `at`.

    `findings` are the lessons whose checks the change goes against. `failures` are hashes of the errors that commands
    ended in, and `repeated_failures` counts those that an earlier task had met in the same arm.
    """

    task: str
    arm: Arm
    repeat: int = 0
    resolved: bool | None
    regressed: bool | None
    served: int = 0
    tokens: int | None = None
    cost: float | None = None
    abstained: str | None = None
    at: str | None = None
    tool_calls: int | None = None
    findings: tuple[Id, ...] | None = None
    failures: tuple[str, ...] | None = None
    repeated_failures: int | None = None
    hooks_ran: bool | None = None
    store_changes: StoreChanges | None = None


class ExportedTrial(Struct, frozen=True):
    """A trial in an export: its outcomes, without the agent's command or anything that a run said."""

    trial: Trial
    runs: list[Run]


class Export(inspect.Export, frozen=True, kw_only=True):
    trials: list[ExportedTrial]
    folder: str


def all_trials(store: Store) -> list[Trial]:
    """Newest first."""
    return sorted(store.local_json_dir("trials", Trial), key=lambda trial: trial.at, reverse=True)


def save_trial(store: Store, trial: Trial) -> None:
    store.local_json_dir("trials", Trial).put(trial.id, trial)


def runs_of(store: Store, trial: Trial) -> list[Run]:
    return sorted(store.local_json_dir(f"trials/{trial.id}", Run), key=lambda run: (run.task, run.arm, run.repeat))


def run_file(store: Store, trial: Trial, commit: str, arm: Arm, repeat: int) -> Path:
    """Where a run is kept. Its `.log`, `.patch` and `.records` lie beside it."""
    return store.local("trials", trial.id) / f"{commit[:16]}-{arm}-{repeat}.json"


def records_of(store: Store, trial: Trial, run: Run) -> dict[str, bytes] | None:
    """The files that a run added to the trial's own store, by path. None if `forget` has deleted them."""
    file = run_file(store, trial, run.task, run.arm, run.repeat).with_suffix(".records")
    if not file.is_file():
        return None
    try:
        records = msgspec.json.decode(file.read_bytes(), type=dict[str, msgspec.Raw])
    except msgspec.DecodeError as error:
        raise MemoError(f"{file} is damaged: {error}. Delete it.") from None
    return {path: bytes(body) for path, body in records.items()}


def project_folder(store: Store) -> str:
    """The project's folder from the top of the repository, as an address on the web needs it."""
    return (store.git.ask("rev-parse", "--show-prefix") or ".").rstrip("/")


def export(store: Store) -> Export:
    trials = []
    for trial in all_trials(store):
        runs = [replace(run, abstained=None) for run in runs_of(store, trial)]
        trials.append(ExportedTrial(replace(trial, agent=""), runs))
    return Export(**asdict(inspect.export(store)), trials=trials, folder=project_folder(store))


def save_exported_trials(store: Store, trials: list[ExportedTrial]) -> None:
    """Writes the trials of an export into a store."""
    for shared in trials:
        save_trial(store, shared.trial)
        for number, run in enumerate(shared.runs):
            store.local_json_dir(f"trials/{shared.trial.id}", Run).put(str(number), run)
