"""Stores a trial's plan and runs, and puts them into an export.

They stay in `local/trials`, since the plan names a command and the logs quote an agent.
"""

from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.ledger.records import Commit, Id
from darwin_memo.lessons import inspect
from darwin_memo.store.folder import Store

Arm = Literal["none", "memory", "irrelevant"]
ARMS: tuple[Arm, ...] = get_args(Arm)


class TrialTask(Struct, frozen=True, kw_only=True):
    """A past task with the lessons that it gets. `decoys` are unrelated lessons, for the `irrelevant` arm.

    `later` says that one of `lessons` was written after the task. `in_files` are the files of the checkout that hold
    a lesson's words, where every arm can read them.
    """

    commit: Commit
    lessons: tuple[Id, ...]
    decoys: tuple[Id, ...]
    later: bool
    in_files: tuple[str, ...] = ()


class Trial(Struct, kw_only=True):
    """`unserved` counts the commits that were passed over because no lesson applied."""

    id: Id
    at: str
    agent: str
    lesson: str | None
    whole_suite: bool
    seed: int = 0
    tasks: list[TrialTask] = []
    unserved: int = 0


class Run(Struct, frozen=True, kw_only=True):
    """`resolved` and `regressed` are None where the evaluation abstained. Release 0.1.0 gives no `at`."""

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
