"""Measures the adapter on real rules: recall, a cycle with and without replay, and questions beside retrieval.

REPOSITORY is a clone of pydantic/pydantic-ai. A run that is stopped goes on from its FOLDER.
"""

import argparse
import hashlib
import json
import re
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from darwin_memo import Memory
from darwin_memo.base.git import Git
from darwin_memo.optional.adapter.model import Model
from darwin_memo.optional.adapter.recall import ask, recall, verify_adapter
from darwin_memo.optional.adapter.saved import KEY_PROMPT, closest_entry, current_folder, read_manifest, register
from darwin_memo.optional.adapter.train import Options, train
from darwin_memo.store.folder import Store
from tools.scratch import scratch_memory

COMMIT = "4fda38988f"
QUESTIONS = Path(__file__).parent / "data/adapter-questions.json"


def label(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def rules_of(repository: Path) -> list[dict[str, str]]:
    """Every one-line bullet of 8 words to 400 characters in the rule files, with its heading, ordered by its hash."""
    git, rules = Git(repository), {}
    for name in git.run("ls-tree", "-r", "--name-only", COMMIT).splitlines():
        if name.endswith("AGENTS.md") or name.startswith("agent_docs/"):
            heading = ""
            for title, text in re.findall(
                r"^#+ (.+)|^- (.{,400})$(?!\n +\S)", git.run("show", f"{COMMIT}:{name}"), re.M
            ):
                heading = title or heading
                rules |= {label(text): {"text": text, "when": heading}} if len(text.split()) >= 8 else {}
    return [rules[each] for each in sorted(rules)]


def store_at(folder: Path) -> Store:
    return Store.at(folder, progress=lambda line: print(time.strftime("%X"), line, file=sys.stderr, flush=True))


def trained(folder: Path, **options: Any) -> dict[str, Any]:
    start = time.process_time()
    done = train(store_at(folder), Options(**options))
    figures = {name: getattr(done, name) for name in ("result", "recalled", "total", "epochs", "resumed", "device")}
    return figures | {"lost": len(done.lost), "cpu_seconds": round(time.process_time() - start)}


def one_word_off(text: str) -> str:
    return text.replace(max(re.findall(r"[a-z]+", text), key=len), "legacy", 1)


def fingerprints(texts: list[str]) -> dict[str, int]:
    entries = [register(text, text, text, 0) for text in texts]
    return {
        "rules": len(entries),
        "resemble_another": sum(bool(closest_entry(set(entries) - {each}, each.key)) for each in entries),
        "one_word_off_resembles": sum(closest_entry(entries, one_word_off(each.key)) == each for each in entries),
        "one_word_off_accepted": sum(each.accepts(one_word_off(each.key)) for each in entries),
    }


def change(folder: Path, spare: list[dict[str, str]]) -> None:
    """Five lessons are overwritten by other rules, five have their longest word replaced, and ten are added."""
    memory = Memory.open(folder)
    lessons = sorted(memory.list(), key=lambda each: label(each.text))
    for lesson, rule in zip(lessons[:5], spare[:5], strict=True):
        memory.edit(lesson.id, **rule)
    for lesson in lessons[5:10]:
        memory.edit(lesson.id, one_word_off(lesson.text))
    for rule in spare[5:15]:
        memory.add(**rule)


def untrained(folder: Path, spare: list[dict[str, str]]) -> dict[str, int]:
    """Lessons that were added and never taught: what `recall` gives, and what the bare weights would."""
    store, memory = store_at(folder), Memory.open(folder)
    manifest = read_manifest(current_folder(store))
    lessons = [memory.add(**rule).id for rule in spare]
    model = Model(manifest.base.name, manifest.base.revision)
    model.load_adapter(current_folder(store))
    texts = model.generate([(KEY_PROMPT.format(each[:8]), max(e.tokens for e in manifest.lessons)) for each in lessons])
    return {
        "keys": len(lessons),
        "rejected": sum(recall(store, each).text is None for each in lessons),
        "weights_gave_another_lesson": sum(any(e.accepts(text) for e in manifest.lessons) for text in texts),
        "weights_gave_something_like_one": sum(bool(closest_entry(manifest.lessons, text)) for text in texts),
    }


def questions(folder: Path) -> dict[str, Any]:
    memory, asked = Memory.open(folder), json.loads(QUESTIONS.read_text())
    ids = {label(each.text): each.id for each in memory.list()}
    texts, wanted = (
        [each["question"] for each in asked],
        [ids[each["rule"]] if each["rule"] else None for each in asked],
    )
    start = time.process_time()
    answers = ask(store_at(folder), texts)
    middle = time.process_time()
    served = [[each.id for each in memory.query(text, task=label(text)).lessons] for text in texts]
    seconds = {"adapter": middle - start, "query": time.process_time() - middle}
    given = {
        "adapter": [each.lesson for each in answers],
        "adapter, with near misses": [each.lesson or each.resembles for each in answers],
        "query": [each[0] if each else None for each in served],
        "search": [next((each.id for each in memory.search(text, 1)), None) for text in texts],
    }
    figures: dict[str, Any] = {
        name: {
            "right": sum(bool(want) and got == want for got, want in zip(found, wanted, strict=True)),
            "wrong": sum(bool(want and got) and got != want for got, want in zip(found, wanted, strict=True)),
            "answered_though_no_rule_fits": sum(
                bool(got and not want) for got, want in zip(found, wanted, strict=True)
            ),
        }
        for name, found in given.items()
    }
    (folder / "answers.json").write_bytes(msgspec.json.encode(list(zip(asked, answers, strict=True))))
    return figures | {"with_a_rule": sum(map(bool, wanted)), "all": len(asked), "cpu_seconds": seconds}


def main(repository: Path, folder: Path, model: str) -> None:
    rules, first = rules_of(repository), folder / "first"

    def copy(name: str, prepare: Callable[[Path], None] = lambda _: None) -> Path:
        if not (folder / name).exists():
            prepare(shutil.copytree(first, folder / name))
        return folder / name

    def changed(name: str) -> Path:
        return copy(name, lambda place: change(place, rules[50:65]))

    def verified(place: Path) -> dict[str, int]:
        found = verify_adapter(store_at(place))
        return {"recalled": found.recalled, "total": found.total}

    if not first.exists():
        first.mkdir(parents=True)
        scratch_memory(first, rules[:50])
    steps: dict[str, Callable[[], object]] = {
        "first": lambda: trained(first, model=model),
        "first, verified": lambda: verified(first),
        "cycle": lambda: trained(changed("cycle")),
        "cycle, verified": lambda: verified(folder / "cycle"),
        "cycle without replay": lambda: trained(changed("no-replay"), replay=False),
        "fingerprints": lambda: fingerprints([rule["text"] for rule in rules]),
        "untrained keys": lambda: untrained(copy("untrained"), rules[65:85]),
        "questions": lambda: questions(copy("questions")),
    }
    for name, step in steps.items():
        if not (saved := folder / f"{name}.json").exists():
            saved.write_text(json.dumps(step()))
        print(f"{name}: {saved.read_text()}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    main(**vars(parser.parse_args()))
