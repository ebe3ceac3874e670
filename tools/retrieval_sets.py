"""Reads the retrieval benchmark's sets, each in the form in which its makers publish it."""

import csv
import json
import random
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from darwin_memo.ledger.wording import plain
from darwin_memo.search import model_files
from darwin_memo.search.meaning import Model, load_model
from darwin_memo.store.personal import Personal

# Embedding is the benchmark's cost, so a project's bug reports are cut to this many.
_TEXTS = 400
MODEL = Personal().model


class Set(NamedTuple):
    """Each task comes with the positions of the lessons that it needs. A `prompt` has `{}` where a task goes."""

    name: str
    lessons: list[dict[str, Any]]
    tasks: list[tuple[str, set[int]]]
    unrelated: tuple[str, ...] = ()
    prompt: str | None = None

    def texts(self) -> list[str]:
        return ["\n".join(filter(None, (each.get("when"), each["text"]))) for each in self.lessons]


def model_named(name: str) -> Model:
    return load_model(model_files.find_model(name) or model_files.download(name))


def lesson_set(path: Path) -> Set:
    data = json.loads(path.read_bytes())
    lessons = [{"when": each["when"], "text": each["text"]} for each in data["lessons"]]
    tasks = [(each["task"], {n}) for n, each in enumerate(data["lessons"])]
    return Set(path.stem.removesuffix("-lessons"), lessons, tasks, tuple(data["unrelated"]), data["prompt_template"])


def linked_tasks(path: Path) -> Set:
    files = path, path.with_name(path.name.replace("-past", "-tasks"))
    past, new = (list(map(json.loads, each.read_bytes().splitlines())) for each in files)
    tasks = [(task["query"], {n for n, each in enumerate(past) if each["id"] in task["related"]}) for task in new]
    return Set(path.stem.removesuffix("-past"), [{"text": each["text"]} for each in past], tasks)


def gitbugs(path: Path) -> Set:
    """A report that its project's triagers linked to an earlier one must find it, among others drawn at random."""
    csv.field_size_limit(10**7)
    files = path, path.with_name(f"{path.stem}-combined.csv")
    reports, links = (list(csv.DictReader(each.read_text(encoding="utf-8").splitlines(True))) for each in files)
    texts = {int(row["Issue id"]): f"{row['Summary']}\n{row['Description']}".strip() for row in reports}
    earlier: dict[int, set[int]] = {}
    for row in links:
        for other in row["Duplicate id"].split(","):
            first, second = sorted((int(row["Issue id"]), int(other)))
            if first in texts and second in texts:
                earlier.setdefault(second, set()).add(first)
    needed = sorted(set().union(*earlier.values()) - earlier.keys())
    rest = sorted(texts.keys() - earlier.keys() - {*needed})
    others = random.Random(0).sample(rest, min(len(rest), max(0, _TEXTS - len(needed))))
    past = list(dict.fromkeys(texts[each][:1500] for each in sorted(needed + others)))
    tasks = [
        (texts[later][:4000], {past.index(texts[each][:1500]) for each in linked if each in needed})
        for later, linked in sorted(earlier.items())
    ]
    return Set(path.stem.removesuffix("_bugs").lower(), [{"text": each} for each in past], [t for t in tasks if t[1]])


def _conversation(name: str, said: dict[Any, str], questions: list[tuple[str, list[Any]]]) -> Set:
    """A question must find a turn that answers it, as in a search of the history. Repeated turns are one."""
    wordings = {plain(text): text for text in said.values()}
    place = {wording: n for n, wording in enumerate(wordings)}
    tasks = [(asked, {place[plain(said[each])] for each in turns if each in said}) for asked, turns in questions]
    return Set(name, [{"text": each} for each in wordings.values()], [task for task in tasks if task[1]])


def friendsqa(path: Path) -> Set:
    said, questions = {}, []
    for n, scene in enumerate(each["paragraphs"][0] for each in json.loads(path.read_bytes())["data"]):
        for turn in scene["utterances:"]:
            said[n, turn["uid"]] = f"{', '.join(turn['speakers'])}: {turn['utterance']}"
        questions += [(qa["question"], [(n, each["utterance_id"]) for each in qa["answers"]]) for qa in scene["qas"]]
    return _conversation(path.stem, said, questions)


def realtalk(path: Path) -> Set:
    chat = json.loads(path.read_bytes())
    turns = (turn for name, session in chat.items() if re.fullmatch(r"session_\d+", name) for turn in session)
    said = {turn["dia_id"]: f"{turn['speaker']}: {turn['clean_text']}" for turn in turns}
    name = f"realtalk {path.stem.split('_')[1]}"
    return _conversation(name, said, [(qa["question"], qa["evidence"]) for qa in chat["qa"]])


READERS: dict[str, Callable[[Path], Set]] = {
    "*-lessons.json": lesson_set,
    "*-past.jsonl": linked_tasks,
    "*_bugs.csv": gitbugs,
    "friendsqa_*.json": friendsqa,
    "Chat_*.json": realtalk,
}


def sets_in(place: Path) -> list[Set]:
    """Those in a folder, or the one in a file."""
    files = sorted(place.rglob("*")) if place.is_dir() else [place]
    found = [read(path) for pattern, read in READERS.items() for path in files if path.match(pattern)]
    if not found:
        raise SystemExit(f"There is no set in {place}. A set is named like one of: {', '.join(READERS)}.")
    return found
