"""A trial's plan and runs. They stay in `local/trials`, since the plan names a command and the logs quote an agent."""

from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.ledger.records import Commit, Id
from darwin_memo.lessons import inspect
from darwin_memo.optional.trials.mining import PastTask
from darwin_memo.store.folder import Store

# JOINED saved:
# A trial's plan and runs. They stay in `local/trials`, since the plan names a command and the logs quote an agent.

Arm = Literal["none", "memory", "irrelevant"]
ARMS: tuple[Arm, ...] = get_args(Arm)


class Entrant(Struct, frozen=True, kw_only=True):
    """`decoys` are unrelated lessons. `later`: one of `lessons` was written after the task.

    `in_files` hold a lesson's words in the checkout, where every arm can read them.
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
    tasks: list[Entrant] = []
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


def run_name(task: PastTask, arm: Arm, repeat: int) -> str:
    return f"{task.commit[:16]}-{arm}-{repeat}"


def all_trials(store: Store) -> list[Trial]:
    """Newest first."""
    return sorted(store.shelf("trials", Trial), key=lambda trial: trial.at, reverse=True)


def save_trial(store: Store, trial: Trial) -> None:
    store.shelf("trials", Trial).put(trial.id, trial)


def runs_of(store: Store, trial: Trial) -> list[Run]:
    return sorted(store.shelf(f"trials/{trial.id}", Run), key=lambda run: (run.task, run.arm, run.repeat))


# JOINED exports:
# Trials in an export: their outcomes, without the agent's command or anything that a run said.


class Shared(Struct, frozen=True):
    trial: Trial
    runs: list[Run]


class Export(inspect.Export, frozen=True, kw_only=True):
    trials: list[Shared]
    folder: str


def project_folder(store: Store) -> str:
    """From the top of the repository, as an address on the web needs it."""
    return (store.git.ask("rev-parse", "--show-prefix") or ".").rstrip("/")


def export(store: Store) -> Export:
    trials = [
        Shared(replace(trial, agent=""), [replace(run, abstained=None) for run in runs_of(store, trial)])
        for trial in all_trials(store)
    ]
    return Export(**asdict(inspect.export(store)), trials=trials, folder=project_folder(store))


def unpack(store: Store, trials: list[Shared]) -> None:
    for each in trials:
        save_trial(store, each.trial)
        for number, run in enumerate(each.runs):
            store.shelf(f"trials/{each.trial.id}", Run).put(str(number), run)
