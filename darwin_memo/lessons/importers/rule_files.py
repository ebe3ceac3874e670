"""Reads agents' rule files and plain Markdown notes: one lesson for each rule."""

import re
import textwrap
from collections.abc import Sequence

from darwin_memo.base.text import one_line
from darwin_memo.base.user_text import LABEL_LIMIT, TEXT_LIMIT
from darwin_memo.lessons.draft import Draft, draft

BEGIN, END = "<!-- darwin-memo:begin -->", "<!-- darwin-memo:end -->"
BLOCK = re.compile(f"^{BEGIN}.*?^{END}", re.DOTALL | re.MULTILINE)
# What ruler and rulesync generate each client's rule files from.
_SOURCE = r"\.(?:ruler/(?!skills/|agents/)|rulesync/rules/).+\.md"
GENERATOR_SOURCE = re.compile(rf"(.*/)?{_SOURCE}")
# The first group is the folder that the file speaks for. Only at the top is `agents.md` more than a page about agents.
RULE_FILE = re.compile(
    r"(.*?/)??((\.claude/|\.gemini/)?(AGENTS?|AGENTS\.override|CLAUDE|GEMINI)\.(?i:md)|(?i:\A(agents|claude|gemini)\.md"
    r"|\.(cursor|windsurf|cline)rules|\.cursor/rules(/.+)?\.mdc?|\.junie/guidelines\.md"
    r"|\.((claude|windsurf|roo)/rules|clinerules|kiro/steering)/.+\.md"
    rf"|{_SOURCE}"
    r"|\.github/(copilot-instructions|instructions/.+\.instructions)\.md))"
)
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
    from darwin_memo.lessons.importers.markdown import rules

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
    from darwin_memo.lessons.importers.front_matter import split_front_matter

    return split_front_matter(own_text(source))


def own_text(source: str) -> str:
    """Without the lessons that `render` wrote into it. Lines keep their numbers."""
    spaced = source.replace("\N{NO-BREAK SPACE}", " ").replace("\ufeff", "")
    return BLOCK.sub(lambda block: "\n" * block[0].count("\n"), spaced)


def scope(source: str, name: str, inherited: Sequence[str] | None = None) -> list[str]:
    """The files that a rule file speaks for. None at all means the whole project."""
    from darwin_memo.lessons.importers.front_matter import SCOPE_KEYS, patterns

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
