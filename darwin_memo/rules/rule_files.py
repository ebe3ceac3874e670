"""Turns the text of a rule file or of plain notes into drafts, with the paths that its front matter and place give."""

import re
import textwrap
from collections.abc import Sequence
from contextlib import suppress

from darwin_memo.base.secrets import LABEL_LIMIT, TEXT_LIMIT
from darwin_memo.base.text import one_line
from darwin_memo.lessons.draft import Draft, make_draft
from darwin_memo.lessons.lineage import RULE_FILE
from darwin_memo.lessons.prompt import BLOCK

# Where a project's first rule file of a kind would appear.
USUAL_PLACES = (
    "AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "GEMINI.md", ".claude/CLAUDE.md", ".claude/rules", ".cursorrules",
    ".cursor/rules", ".github/copilot-instructions.md", ".github/instructions", ".windsurfrules", ".windsurf/rules",
    ".clinerules", ".roo/rules", ".kiro/steering", ".junie/guidelines.md", ".ruler", ".rulesync/rules",
)  # fmt: skip
MARKDOWN = (".md", ".mdc", ".markdown")
# Of the files that `@path` can include.
TEXT_ENDINGS = (*MARKDOWN, ".txt", "rules")
_MAX_REPEATED_OPENING = 200

_SCOPE_KEYS = ("globs", "glob", "paths", "applyto", "filematchpattern")
_KNOWN_KEYS = "|".join(("description", "alwaysapply", "trigger", "inclusion", *_SCOPE_KEYS))
_COMMENTS = r"(?:\s*<!--(?:(?!-->).)*-->)*+\s*?"
# Front matter stands between two fences.
_FENCED = re.compile(rf"\A{_COMMENTS}^[ \t]*(-{{3,}}|\+\+\+)[ \t]*\n(.*?)^[ \t]*(?:\1-*|\.\.\.)[ \t]*$", re.S | re.M)
# Below a title, or with a fence missing, it is known by its keys.
_LOOSE = re.compile(
    rf"\A{_COMMENTS}(?:^#[^\n]*\n\s*?)?"
    rf"(^(?:---[ \t]*\n)?((?:(?i:{_KNOWN_KEYS}) *:[^\n]*\n(?:[ \t]+\S[^\n]*\n)*)+)(?:---[ \t]*$)?)",
    re.S | re.M,
)
_KEY = re.compile(r"""^["']?([A-Za-z][\w-]*)["']?[ \t]*:""", re.MULTILINE)
_GLOB = re.compile(r"(?:\{[^{}]*\}|[^,\n])+")


def read_rules(source: str, name: str) -> list[Draft]:
    """One draft for each rule in a file's text. `name` is the file's path from the project's folder."""
    return [rule for rule, _ in numbered_rules(source, name)]


def numbered_rules(source: str, name: str, inherited: Sequence[str] | None = None) -> list[tuple[Draft, int]]:
    """The drafts, each with its line. A file that a rule file led to has `inherited` that file's paths."""
    from darwin_memo.rules.markdown import cut_into_rules

    front_matter, body = split_front_matter(without_rendered_block(source))
    paths = globs_of_rule_file(source, name, inherited)
    is_binding = inherited is not None or RULE_FILE.fullmatch(name) or name.lower().endswith(".mdc")
    kind = "decision" if is_binding else "fact"
    drafts = []
    for rule in cut_into_rules(body):
        when = " › ".join(rule.headings) or description_in(front_matter)
        for text in _split_if_too_long(rule.text):
            drafts.append((make_draft(text, when=when[:LABEL_LIMIT], kind=kind, paths=paths, source=name), rule.line))
    return drafts


def _split_if_too_long(text: str) -> list[str]:
    """A rule beyond a lesson's limit goes on in the next lesson, which repeats how it began."""
    if len(text) <= TEXT_LIMIT:
        return [text]
    width = TEXT_LIMIT - 2 * _MAX_REPEATED_OPENING
    first, *rest = textwrap.wrap(text, width, replace_whitespace=False, expand_tabs=False, break_on_hyphens=False)
    continuations = [f"{one_line(text, _MAX_REPEATED_OPENING)}\n{part}" for part in rest]
    return [first, *continuations]


def without_rendered_block(source: str) -> str:
    """A file's text without the lessons that `render` wrote into it. Lines keep their numbers."""
    spaced = source.replace("\N{NO-BREAK SPACE}", " ").replace("\ufeff", "")
    return BLOCK.sub(lambda block: "\n" * block[0].count("\n"), spaced)


def globs_of_rule_file(source: str, name: str, inherited: Sequence[str] | None = None) -> list[str]:
    """The globs of the files that a rule file speaks for. An empty list means the whole project."""
    front_matter, _ = split_front_matter(without_rendered_block(source))
    # To Cursor and Windsurf, `*.py` means any folder.
    matches_any_folder = name.lower().endswith(".mdc") or "trigger" in front_matter
    globs = []
    for key in _SCOPE_KEYS:
        for pattern in split_globs(front_matter.get(key, [])):
            glob = pattern.removeprefix("./").lstrip("/")
            if matches_any_folder and "/" not in glob:
                glob = f"**/{glob}"
            globs.append(glob)

    rule_file = RULE_FILE.fullmatch(name)
    folder = rule_file.groups("")[0] if rule_file else ""
    if globs and {"**", "**/*", "**/**"}.isdisjoint(globs):
        return [folder + glob.removeprefix(folder) for glob in globs]
    if inherited is not None:
        return list(inherited)
    return [f"{folder}**"] if folder else []


def split_globs(values: list[str]) -> list[str]:
    """The globs in a key's values. Commas separate them, except inside braces. Prose is no glob."""
    globs = []
    for value in values:
        for written in _GLOB.findall(value):
            glob = written.strip().strip("\"'`“”‘’")
            if glob not in ("", "null", "~") and ": " not in glob:
                globs.append(glob)
    return globs


def description_in(front_matter: dict[str, list[str]]) -> str:
    """The `description`, on one line."""
    description = " ".join(front_matter.get("description", ()))
    return " ".join(description.split())


def split_front_matter(source: str) -> tuple[dict[str, list[str]], str]:
    """Returns the values of each key in the front matter, and the text with blank lines in its place."""
    if fenced := _FENCED.match(source):
        fields = _parse_fields(fenced[2], is_toml=fenced[1] == "+++")
        if fields is not None:
            return fields, _blank_out(source, *fenced.span())
    if loose := _LOOSE.match(source):
        fields = _parse_fields(loose[2]) or {}
        if "---" in loose[1] or fields.keys() - {"description"}:
            return fields, _blank_out(source, *loose.span(1))
    return {}, source


def _blank_out(source: str, start: int, end: int) -> str:
    return source[:start] + "\n" * source.count("\n", start, end) + source[end:]


def _parse_fields(block: str, is_toml: bool = False) -> dict[str, list[str]] | None:
    """Reads each key by itself, since editors write `globs: *.py`, which is not YAML.

    Returns None for prose between two horizontal rules.
    """
    if is_toml:
        import tomllib

        with suppress(tomllib.TOMLDecodeError):
            return {key.lower(): _strings(value) for key, value in tomllib.loads(block).items()}
    preamble, *parts = _KEY.split(textwrap.dedent(block))
    has_prose = re.sub(r"(?m)^#.*", "", preamble).strip()
    if has_prose or (preamble.strip() and not parts):
        return None
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return {re.sub("[_-]", "", key.lower()): _parse_value(value) for key, value in pairs}


def _parse_value(written: str) -> list[str]:
    import yaml

    # To YAML a brace would open a mapping, where people mean a glob.
    if not re.search(r"""(?m)^[^"'\n]*\{""", written):
        with suppress(yaml.YAMLError, RecursionError):
            return _strings(yaml.load(f"value: {written}", yaml.BaseLoader)["value"])
    bare = re.sub(r"(?m)(^|[ \t])#.*|^[ \t]*- ", "", written).strip()  # Without comments and the marks of a list.
    if bare.startswith("[") and bare.endswith("]"):
        bare = bare[1:-1]
    return [bare]


def _strings(value: object) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, str)]
