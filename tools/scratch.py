"""Throwaway stores for benchmarks."""

import json
import random
import subprocess
from pathlib import Path
from typing import Any

from darwin_memo import Memory
from darwin_memo.ledger.fold import fold
from darwin_memo.ledger.records import Binding, Entry, Record, Settlement, Tick, Ticket
from darwin_memo.store import codec
from darwin_memo.store.folder import Store

_SUBJECTS = """shader mesh sprite voxel terrain particle skeleton camera lightmap collider inventory quest dialogue
    minimap savegame lobby replay gamepad soundtrack cutscene weather crafting leaderboard tutorial""".split()
_PARTS = "loader cache pool baker queue atlas solver sampler registry spawner mixer streamer packer tracker".split()
_VERBS = "flush bake seal rewind prime drain clamp detach warm snapshot reset align".split()
_TROUBLES = """frames stutter, memory climbs on consoles, the editor freezes, players fall through the floor,
    textures pop in late, audio drifts out of step, saved games grow without bound, the replay desyncs""".split(",")
_FORMS = (
    "Call {verb}_{subject}{n}() before the {subject} {part} hands over to the {other} {second}, or {trouble}.",
    "The {subject} {part} in engine/{subject}/{part}{n}.py must {verb} its {other} {second} first, or {trouble}.",
    "Keep {upper}_{n}_LIMIT under {limit}. Above that the {subject} {part} starves the {other} {second} and {trouble}.",
)


def synthetic_lessons(count: int, seed: int = 0) -> list[dict[str, Any]]:
    """Lessons of an imagined game engine, from templates. Each has an identifier of its own."""
    chance = random.Random(seed)
    lessons = []
    for n in range(count):
        (subject, other), (part, second) = chance.sample(_SUBJECTS, 2), chance.sample(_PARTS, 2)
        words = {"subject": subject, "other": other, "part": part, "second": second, "upper": subject.upper(), "n": n}
        words |= {"verb": chance.choice(_VERBS), "trouble": chance.choice(_TROUBLES).strip()}
        text = chance.choice(_FORMS).format(limit=2 ** chance.randrange(4, 14), **words)
        lessons.append({"when": f"Changing the {subject} {part}", "text": text})
    return lessons


def commit(folder: Path, then_branch: str | None = None) -> None:
    settings = ("-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid", "-c", "gc.auto=0")
    steps = [("add", "--all"), ("commit", "--quiet", "--allow-empty", "-m", "Work")]
    for step in [*steps, ("switch", "--quiet", "--create", then_branch)] if then_branch else steps:
        subprocess.run(["git", *settings, *step], cwd=folder, check=True)


def add_history(memory: Memory, events: int) -> None:
    """Tickets and their settlements, with a tick after every fifty tasks. Each task rests the lessons that it used."""
    chance, lessons = random.Random(events), [lesson.id for lesson in memory.list()]
    binding = Binding(commit="0" * 40, fingerprint="0" * 64, paths=("tests",))
    with Store(memory.path).transaction() as tx:
        records: list[Record] = []
        economy, ticks = tx.config.economy, tx.state.totals.tick
        while len(records) < events:
            served, names = chance.sample(lessons, 3), {"repository": "benchmark", "task": f"task {len(records)}"}
            ticket = Ticket(**tx.stamp(), **names, caller="0" * 16, binding=binding, served=tuple(served))
            entries = tuple(Entry(lesson=each, share=1, change=0, rest=180) for each in served)
            commits = {"base": "0" * 40, "head": "1" * 40, "fingerprint": binding.fingerprint}
            records += [
                ticket,
                Settlement(
                    **tx.stamp(),
                    **names,
                    **commits,
                    tickets=(ticket.id,),
                    by="ci",
                    accepted=True,
                    cap=5,
                    entries=entries,
                ),
            ]
            if len(records) % 101 == 100:
                records.append(
                    Tick(**tx.stamp(), number=(ticks := ticks + 1), day="2026-01-01", cap=5, upkeep=economy.upkeep())
                )
        tx.append(*records)


def scratch_memory(folder: Path, lessons: list[dict[str, Any]]) -> Memory:
    subprocess.run(["git", "init", "--quiet", "--initial-branch=main", folder], check=True)
    commit(folder)
    memory = Memory.init(folder)
    (folder / "lessons.jsonl").write_text("".join(json.dumps(lesson) + "\n" for lesson in lessons))
    memory.import_files(folder / "lessons.jsonl")
    (folder / "lessons.jsonl").unlink()
    return memory


def whole_records(memory: Memory) -> set[str]:
    """The ids of all records, once the cached state is shown to equal a fold of the files."""
    with Store(memory.path).transaction() as tx:
        files = [
            path for folder in ("lessons", "events") for path in (memory.path / folder).rglob("*") if path.is_file()
        ]
        records = [codec.decode(path.read_bytes()) for path in files]
        cold = fold(records)
        assert not tx.faults()
        assert (dict(tx.state.accounts), dict(tx.state.tickets), tx.state.totals) == (
            cold.accounts,
            cold.tickets,
            cold.totals,
        )
    return {record.id for record in records}
