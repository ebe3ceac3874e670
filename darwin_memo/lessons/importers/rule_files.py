"""Reads agents' rule files and plain Markdown notes: one lesson for each rule."""

import re
import textwrap
from pathlib import PurePosixPath

from darwin_memo.base.user_text import LABEL_LIMIT, TEXT_LIMIT
from darwin_memo.lessons.draft import Draft, draft
from darwin_memo.lessons.importers.front_matter import patterns, scalar, split_front_matter

BEGIN, END = "<!-- darwin-memo:begin -->", "<!-- darwin-memo:end -->"
BLOCK = re.compile(f"^{BEGIN}.*?^{END}", re.DOTALL | re.MULTILINE)
# The first group is the folder that the file speaks for.
RULE_FILE = re.compile(
    r"(.*?/)??((\.claude/)?(AGENTS|CLAUDE|GEMINI)\.md|\.(cursor|windsurf)rules|\.cursor/rules/.+\.mdc?"
    r"|\.claude/rules/.+\.md|\.github/(copilot-instructions|instructions/.+\.instructions)\.md)"
)


def read_rules(source: str, name: str) -> list[Draft]:
    """`name` is the file's path from the project's folder."""
    from darwin_memo.lessons.importers.markdown import rules

    front, body = split_front_matter(source.replace("\N{NO-BREAK SPACE}", " "))
    known = RULE_FILE.fullmatch(name)
    paths = _scope(front, (known and known[1]) or "", name)
    description = scalar(front.get("description", ""))
    return [
        draft(
            part,
            when=" › ".join(rule.context or [description])[:LABEL_LIMIT],
            kind="decision" if known or name.endswith(".mdc") else "fact",
            paths=paths,
            source=name,
        )
        for rule in rules(BLOCK.sub("", body))
        for part in _parts(rule.text)
    ]


def _scope(front: dict[str, str], folder: str, name: str) -> list[str]:
    globs = [each.removeprefix("./") for key in ("globs", "paths", "applyto") for each in patterns(front.get(key, ""))]
    if PurePosixPath(name).suffix == ".mdc":  # To Cursor, `*.py` means any folder.
        globs = [each if "/" in each else f"**/{each}" for each in globs]
    if not globs or {"**", "**/*", "**/**"} & set(globs):
        return [f"{folder}**"] if folder else []
    return [each if each.startswith(folder) else folder + each for each in globs]


def _parts(text: str) -> list[str]:
    """A rule beyond a lesson's limit goes on in the next lesson."""
    if len(text) <= TEXT_LIMIT:
        return [text]
    return textwrap.wrap(text, TEXT_LIMIT, replace_whitespace=False, expand_tabs=False, break_on_hyphens=False)
