"""Notes on an interface: for each subject, lines of words. Each released word must still hold.

    name:text|null   A field and the types that were seen. None may be new, unless only null was seen.
    one-of=a|b       These choices, or more.
    needs=a|b        What a caller must give: these, or fewer.
    min=1 max=9      This range, or a wider one.
    anything else    The same word.

A line's label says where the fields are: `.lessons[]` in each item of `lessons`, and `*` stands for any id or path.
"""

import json
import os
import re
from pathlib import Path

import yaml

HERE = Path(__file__).parent
RELEASES = sorted(HERE.glob("[0-9]*"))
RECORDING = os.environ.get("RECORD_RELEASE")
TYPES = {type(None): "null", bool: "bool", int: "int", float: "number", str: "text", list: "list", tuple: "list"}
# At the top of a result, the values of these say what happened.
OUTCOMES = ("result", "status", "ok", "dry_run", "duplicate", "pinned", "kind", "origin", "type")


def literal(name, value):
    return f"{name}=" + json.dumps(value, separators=(",", ":")).replace(" ", "\\u0020")


def listed(name, values):
    return f"{name}={'|'.join(sorted(values))}"


def fields_of(value):
    if isinstance(value, dict):
        return {key if re.fullmatch(r"(?![0-9a-f]{16})\w+", key) else "*": each for key, each in value.items()}
    names = (name for name in dir(value) if not name.startswith("_"))
    return {name: each for name in names if not callable(each := getattr(value, name))}


def shape(value, place="", name="result", found=None):
    """{place: {field: types}}. Records in a list are told apart by their type."""
    found = {} if found is None else found
    kind = TYPES.get(type(value), "object")
    if place or kind != "object":
        found.setdefault(place or ".", {}).setdefault(name, set()).add(kind)
    inside = f"{place.rstrip('.')}.{name}" if place or kind != "object" else "."
    if kind == "list":
        for each in value:
            tag = each.get("type", "") if isinstance(each, dict) else ""
            shape(each, place or ".", f"{name}[{tag}]", found)
    elif kind == "object":
        for field, each in fields_of(value).items():
            shape(each, inside, field, found)
    return found


def holds(word, now):
    if word in now:
        return True
    name, sign, old = re.fullmatch(r"([^:=]*)([:=]?)(.*)", word).groups()
    new = next((each.removeprefix(name + sign) for each in now if sign and each.startswith(name + sign)), None)
    if new is None:
        return False
    before, after = (set(filter(None, each.split("|"))) for each in (old, new))
    if sign == ":":
        allowed = before | {"int"} if "number" in before else before
        return before == {"null"} or (after <= allowed and after != {"null"})
    if name in ("min", "max"):
        return float(new) <= float(old) if name == "min" else float(new) >= float(old)
    return {"one-of": before <= after, "needs": after <= before}.get(name, False)


def breaks(released, now):
    found = []
    for subject, lines in released.items():
        for label, line in lines.items():
            words = now.get(subject, {}).get(label, "").split()
            if lost := [word for word in line.split() if not holds(word, words)]:
                found.append(f"{subject}, {label}: {' '.join(lost)} no longer holds. Now: {' '.join(words) or 'gone'}")
    return found


def recorded(release, name):
    path = release / f"{name}.yaml"
    return yaml.safe_load(path.read_text()) if path.exists() else {}


def record(name, document):
    (HERE / RECORDING).mkdir(exist_ok=True)
    with (HERE / RECORDING / f"{name}.yaml").open("x") as file:
        yaml.safe_dump(document, file, sort_keys=False, width=110)


class Facts:
    def __init__(self):
        self.subjects = {}

    def note(self, subject, label, *words):
        lines = self.subjects.setdefault(subject, {})
        assert label not in lines, f"{subject}, {label} was noted twice"
        lines[label] = " ".join(filter(None, words))

    def result(self, subject, value, *outcome):
        top = {} if type(value) in TYPES else fields_of(value)
        if words := [*outcome, *(literal(name, top[name]) for name in OUTCOMES if name in top)]:
            self.note(subject, "outcome", *words)
        for place, fields in shape(value).items():
            self.note(subject, place, *(f"{name}:{'|'.join(sorted(types))}" for name, types in fields.items()))
        return value

    def breaks(self, name):
        if RECORDING:
            record(name, self.subjects)
        notes = [recorded(release, name) for release in RELEASES]
        assert RECORDING or any(notes), f"no release has {name}.yaml"
        return [each for released in notes for each in breaks(released, self.subjects)]
