"""Throwaway stores for benchmarks."""

import json
import random
import subprocess
from pathlib import Path
from typing import Any

from darwin_memo import Memory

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


def scratch_memory(folder: Path, lessons: list[dict[str, Any]]) -> Memory:
    identity = ("-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid")
    subprocess.run(["git", "init", "--quiet", "--initial-branch=main", folder], check=True)
    subprocess.run(["git", *identity, "commit", "--quiet", "--allow-empty", "-m", "Start"], cwd=folder, check=True)
    memory = Memory.init(folder)
    (folder / "lessons.jsonl").write_text("".join(json.dumps(lesson) + "\n" for lesson in lessons))
    memory.import_files(folder / "lessons.jsonl")
    (folder / "lessons.jsonl").unlink()
    return memory
