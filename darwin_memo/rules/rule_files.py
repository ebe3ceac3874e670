"""Reads agents' rule files and plain Markdown notes: one lesson for each rule."""

import re
import textwrap
import tomllib
from collections.abc import Sequence
from contextlib import suppress

import yaml

from darwin_memo.base.secrets import LABEL_LIMIT, TEXT_LIMIT
from darwin_memo.base.text import one_line
from darwin_memo.lessons.draft import Draft, draft
from darwin_memo.lessons.lineage import RULE_FILE
from darwin_memo.lessons.prompt import BLOCK

# JOINED front_matter:
# The front matter of rule files. Editors write `globs: *.py`, which is not YAML, so each key is read by itself.

SCOPE_KEYS = ("globs", "glob", "paths", "applyto", "filematchpattern")
_KNOWN = "|".join(("description", "alwaysapply", "trigger", "inclusion", *SCOPE_KEYS))
_COMMENTS = r"(?:\s*<!--(?:(?!-->).)*-->)*+\s*?"
_FENCED = re.compile(rf"\A{_COMMENTS}^[ \t]*(-{{3,}}|\+\+\+)[ \t]*\n(.*?)^[ \t]*(?:\1-*|\.\.\.)[ \t]*$", re.S | re.M)
# Below a title, or with a fence missing, it is known by its keys.
_LOOSE = re.compile(
    rf"\A{_COMMENTS}(?:^#[^\n]*\n\s*?)?"
    rf"(^(?:---[ \t]*\n)?((?:(?i:{_KNOWN}) *:[^\n]*\n(?:[ \t]+\S[^\n]*\n)*)+)(?:---[ \t]*$)?)",
    re.S | re.M,
)
_KEY = re.compile(r"""^["']?([A-Za-z][\w-]*)["']?[ \t]*:""", re.MULTILINE)
_GLOB = re.compile(r"(?:\{[^{}]*\}|[^,\n])+")


def split_front_matter(source: str) -> tuple[dict[str, list[str]], str]:
    """Each key's values, and the file with blank lines in their place."""
    if (found := _FENCED.match(source)) and (fields := _fields(found[2], toml=found[1] == "+++")) is not None:
        return fields, _blanked(source, *found.span())
    if (found := _LOOSE.match(source)) and ("---" in found[1] or set(_fields(found[2]) or ()) - {"description"}):
        return _fields(found[2]) or {}, _blanked(source, *found.span(1))
    return {}, source


def _blanked(source: str, start: int, end: int) -> str:
    return source[:start] + "\n" * source.count("\n", start, end) + source[end:]


def _fields(block: str, toml: bool = False) -> dict[str, list[str]] | None:
    """None for prose between two horizontal rules."""
    if toml:
        with suppress(tomllib.TOMLDecodeError):
            return {key.lower(): _strings(value) for key, value in tomllib.loads(block).items()}
    before, *parts = _KEY.split(textwrap.dedent(block))
    if re.sub(r"(?m)^#.*", "", before).strip() or (before.strip() and not parts):
        return None
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return {re.sub("[_-]", "", key.lower()): _value(value) for key, value in pairs}


def _value(written: str) -> list[str]:
    # A brace would open a mapping, where people mean a glob.
    if not re.search(r"""(?m)^[^"'\n]*\{""", written):
        with suppress(yaml.YAMLError, RecursionError):
            return _strings(yaml.load(f"value: {written}", yaml.BaseLoader)["value"])
    bare = re.sub(r"(?m)(^|[ \t])#.*|^[ \t]*- ", "", written).strip()
    return [bare[1:-1] if bare.startswith("[") and bare.endswith("]") else bare]


def _strings(value: object) -> list[str]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]


def patterns(values: list[str]) -> list[str]:
    """A value may hold several, with commas. A comma inside braces belongs to its glob, and prose is no glob."""
    globs = (glob.strip().strip("\"'`“”‘’") for value in values for glob in _GLOB.findall(value))
    return [glob for glob in globs if glob not in ("", "null", "~") and ": " not in glob]


# JOINED rule_files:
# Reads agents' rule files and plain Markdown notes: one lesson for each rule.

# Where a project's first rule file of a kind would appear.
USUAL_PLACES = (
    "AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "GEMINI.md", ".claude/CLAUDE.md", ".claude/rules", ".cursorrules",
    ".cursor/rules", ".github/copilot-instructions.md", ".github/instructions", ".windsurfrules", ".windsurf/rules",
    ".clinerules", ".roo/rules", ".kiro/steering", ".junie/guidelines.md", ".ruler", ".rulesync/rules",
)  # fmt: skip
MARKDOWN = (".md", ".mdc", ".markdown")
RULES_LIMIT = 1 << 20
_OPENING = 200


def read_rules(source: str, name: str) -> list[Draft]:
    """`name` is the file's path from the project's folder."""
    return [rule for rule, _ in numbered_rules(source, name)]


def numbered_rules(source: str, name: str, inherited: Sequence[str] | None = None) -> list[tuple[Draft, int]]:
    """Each with its line. A file that a rule file led to has `inherited` that file's paths."""
    from darwin_memo.rules.markdown import rules

    front, body = _split(source)
    paths = scope(source, name, inherited)
    description = " ".join(" ".join(front.get("description", ())).split())
    binding = inherited is not None or RULE_FILE.fullmatch(name) or name.lower().endswith(".mdc")
    return [
        (
            draft(
                part,
                when=" › ".join(rule.context or [description])[:LABEL_LIMIT],
                kind="decision" if binding else "fact",
                paths=paths,
                source=name,
            ),
            rule.line,
        )
        for rule in rules(body)
        for part in _parts(rule.text)
    ]


def _split(source: str) -> tuple[dict[str, list[str]], str]:
    return split_front_matter(own_text(source))


def own_text(source: str) -> str:
    """Without the lessons that `render` wrote into it. Lines keep their numbers."""
    spaced = source.replace("\N{NO-BREAK SPACE}", " ").replace("\ufeff", "")
    return BLOCK.sub(lambda block: "\n" * block[0].count("\n"), spaced)


def scope(source: str, name: str, inherited: Sequence[str] | None = None) -> list[str]:
    """The files that a rule file speaks for. None at all means the whole project."""
    front, known = _split(source)[0], RULE_FILE.fullmatch(name)
    folder = (known and known[1]) or ""
    globs = [each.removeprefix("./").lstrip("/") for key in SCOPE_KEYS for each in patterns(front.get(key, []))]
    if name.lower().endswith(".mdc") or "trigger" in front:  # To Cursor and Windsurf, `*.py` means any folder.
        globs = [each if "/" in each else f"**/{each}" for each in globs]
    if not globs or {"**", "**/*", "**/**"} & set(globs):
        return list(inherited) if inherited is not None else [f"{folder}**"] if folder else []
    return [each if each.startswith(folder) else folder + each for each in globs]


def _parts(text: str) -> list[str]:
    """A rule beyond a lesson's limit goes on in the next lesson, which repeats how it began."""
    if len(text) <= TEXT_LIMIT:
        return [text]
    width = TEXT_LIMIT - 2 * _OPENING
    first, *rest = textwrap.wrap(text, width, replace_whitespace=False, expand_tabs=False, break_on_hyphens=False)
    return [first, *(f"{one_line(text, _OPENING)}\n{part}" for part in rest)]
