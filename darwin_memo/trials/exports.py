"""Trials in an export: their outcomes, without the agent's command or anything that a run said."""

from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.lessons import inspect
from darwin_memo.store.folder import Store
from darwin_memo.trials.saved import Run, Trial, all_trials, runs_of, save_trial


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
