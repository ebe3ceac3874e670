"""The source lines of a Jupyter notebook's cells, each with its place in the file."""

import json
from typing import NamedTuple

import msgspec


class Place(NamedTuple):
    """A line of a file. In a notebook, `cell` says where an editor shows it."""

    line: int
    cell: str | None = None


class _Cell(msgspec.Struct):
    source: str | list[str] = ""


class _Notebook(msgspec.Struct):
    cells: list[_Cell]


def is_notebook(path: str) -> bool:
    return path.endswith(".ipynb")


def source_lines(text: str) -> list[tuple[str, Place]]:
    """Outputs and metadata are left out, and an empty line ends each cell. Raises ValueError for any other file."""
    try:
        cells = msgspec.json.decode(text, type=_Notebook).cells if text else []
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None
    lines: list[tuple[str, Place]] = []
    finder = _Finder(text)
    for number, cell in enumerate(cells, start=1):
        start = finder.line_of("source")
        source = cell.source if isinstance(cell.source, str) else "".join(cell.source)
        pieces = [source] if isinstance(cell.source, str) else cell.source
        starts = [finder.line_of(piece) for piece in pieces] or [start]
        for index, line in enumerate(source.removesuffix("\n").split("\n")):
            in_file = starts[min(index, len(starts) - 1)]
            lines.append((line, Place(in_file, f"cell {number}, line {index + 1}")))
        lines.append(("", Place(start)))
    return lines


class _Finder:
    """Goes through a JSON text from one string to the next."""

    def __init__(self, text: str) -> None:
        self._text, self._position, self._line = text, 0, 1

    def line_of(self, string: str) -> int:
        """That of the one before, if the file spells it in an unusual way."""
        for only_ascii in (False, True):
            spelled = json.dumps(string, ensure_ascii=only_ascii)
            if (found := self._text.find(spelled, self._position)) >= 0:
                self._line += self._text.count("\n", self._position, found)
                self._position = found + len(spelled)
                break
        return self._line
