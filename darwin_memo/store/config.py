"""The settings in `config.yaml`, and what to say when teammates and workflows run other releases than this one."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from darwin_memo import __version__
from darwin_memo.base import text
from darwin_memo.base.errors import MemoError, Notify, ignore
from darwin_memo.base.text import NESTING_LIMIT
from darwin_memo.ledger.economy import Economy
from darwin_memo.ledger.records import FORMAT, NEWEST_FORMAT, Fraction, Network
from darwin_memo.ledger.wording import count, first_few
from darwin_memo.store.codec import NewerFormat

CONFIG_LIMIT = 256 << 10
_MAX_VALUES = 10_000
# The top of a generated workflow. Release 0.1.0 writes none. yamllint heeds its comment only on the first line.
WORKFLOW_HEADER = (
    "# yamllint disable-file\n"
    f"# Written by darwin-memo {__version__}, which reads format {NEWEST_FORMAT}. `darwin-memo upgrade` renews it."
)
WORKFLOW_HEADER_PATTERN = re.compile(
    r"^(?:# yamllint disable-file\n)?# Written by darwin-memo (\d+(?:\.\d+)*)\S*, which reads format (\d+)\..*",
    re.MULTILINE,
)
# Plain words for the types in msgspec's errors.
_TYPE_NAMES = {
    "`float`": "a number",
    "`int`": "a whole number",
    "`int | null`": "a whole number or null",
    "`str`": "text",
    "`str | null`": "text or null",
    "`bool`": "true or false",
    "`array`": "a list, like [a, b]",
    "`object`": "a section",
    "`null`": "nothing",
}

S = TypeVar("S", bound=Struct)
Tokens = Annotated[int, Meta(ge=50, le=20_000)]
Seconds = Annotated[float, Meta(gt=0, le=604_800)]


class Section(Struct, frozen=True, kw_only=True):
    pass


class Evaluation(Section, frozen=True, kw_only=True):
    root: str = "."
    paths: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    command: str | None = None
    junit: str = "junit.xml"
    shards: Annotated[int, Meta(ge=1, le=256)] = 1
    python: str | None = None
    setup: str | None = None
    env: dict[Annotated[str, Meta(pattern=r"\A[A-Za-z_]\w*\Z")], str | int] = {}
    timeout: Seconds = 1800
    reruns: Annotated[int, Meta(ge=1, le=20)] = 2

    def __post_init__(self) -> None:
        for path in (self.root, self.junit, *self.paths):
            if not path or path.startswith("/") or ".." in path.split("/"):
                raise ValueError(f"{path!r} must be a relative path inside the project")


class Recall(Section, frozen=True, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=100)] = 3
    floor: Annotated[float, Meta(ge=0, le=100)] = 1.0
    tokens: Tokens = 1500
    brief_tokens: Tokens = 2000
    questions: bool = True


class Replaying(Section, frozen=True, kw_only=True):
    preset: Literal["default", "ops", "creative"] = "default"
    cap: Annotated[float, Meta(ge=0.05, le=0.5)] | None = None
    # A tick's file names each episode, and stays under 2 KB with this many.
    batch: Annotated[int, Meta(ge=1, le=200)] = 100
    repeats: Annotated[int, Meta(ge=2, le=1000)] = 3

    def sharp_cap(self) -> float:
        return self.cap or {"default": 0.25, "ops": 0.4, "creative": 0.1}[self.preset]


class Holdout(Section, frozen=True, kw_only=True):
    share: Fraction = 0.0
    seed: int = 0


class Anchoring(Section, frozen=True, kw_only=True):
    network: Network = "devnet"
    days: Annotated[int, Meta(ge=1, le=3660)] = 7
    signer: str | None = None


class Config(Section, frozen=True, kw_only=True):
    format: int = FORMAT
    repository: str | None = None
    default_branch: str | None = None
    lock_timeout: Seconds = 60
    strict: bool = False
    gate: bool = False
    evaluation: Evaluation = Evaluation()
    economy: Economy = Economy()
    recall: Recall = Recall()
    replay: Replaying = Replaying()
    holdout: Holdout = Holdout()
    anchor: Anchoring = Anchoring()


def parse_config(source: str, name: str, warn: Notify = ignore) -> Config:
    return parse_settings(source, name, Config, warn)


def parse_settings(source: str, name: str, kind: type[S], warn: Notify = ignore) -> S:
    """Read YAML into `kind`. A setting that we do not know may be a newer release's, so it only brings a warning."""
    complaints: list[str] = []
    settings = _known_settings(_load_settings(source, name), kind, complaints)
    for complaint in complaints:
        warn(f"{name}: {complaint} It is ignored; if a newer release added it, upgrade darwin-memo.")
    try:
        return msgspec.convert(settings, kind)
    except msgspec.ValidationError as error:
        raise MemoError(f"{name}: {_explain(str(error), settings)}") from None


@lru_cache(maxsize=8)
def _load_settings(source: str, name: str) -> dict[str, Any]:
    settings = load_yaml(source, name)
    if not isinstance(settings, dict):
        raise MemoError(f"{name} must hold settings of the form `name: value`.")
    format_number = settings.get("format")
    if isinstance(format_number, int) and format_number > NEWEST_FORMAT:
        raise NewerFormat(name, format_number)
    return settings


def load_yaml(source: str, name: str) -> object:
    import yaml

    # The parser in C takes a sixth of the time.
    class Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
            seen = set()
            for key, _ in node.value:
                if str(key.value) in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value} is set twice", problem_mark=key.start_mark)
                seen.add(str(key.value))
            return dict(super().construct_mapping(node, deep))

    try:
        _check_size(yaml.parse(source, Loader), name)
        settings = yaml.load(source, Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        limit = f" (the limit is {NESTING_LIMIT} levels)" if "nesting" in str(error.problem) else ""
        raise MemoError(f"{name}, line {line}, is not valid YAML: {error.problem}{limit}.") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise MemoError(f"{name} is not valid YAML: {str(error).splitlines()[0]}.") from None
    return {} if settings is None else settings


def _check_size(events: Iterable[Any], name: str) -> None:
    """Refuse YAML that is nested too deep or has too many values.

    An alias counts as all that it stands for, or a few lines could stand for billions of values.
    """
    values = 0
    anchor_sizes: dict[str, int] = {}
    open_nodes: list[tuple[str, int]] = []  # Each with its anchor, and the number of values before it.
    for event in events:
        kind = type(event).__name__
        if kind in ("MappingStartEvent", "SequenceStartEvent", "ScalarEvent"):
            open_nodes.append((event.anchor, values))
            values += 1
        elif kind == "AliasEvent":
            values += anchor_sizes.get(event.anchor, _MAX_VALUES)
        if len(open_nodes) > NESTING_LIMIT:
            line = event.start_mark.line + 1
            raise MemoError(f"{name}, line {line}, is nested deeper than the limit of {NESTING_LIMIT}.")
        if values > _MAX_VALUES:
            raise MemoError(f"{name} holds more values than the limit of {_MAX_VALUES:,}.")
        if kind in ("MappingEndEvent", "SequenceEndEvent", "ScalarEvent"):
            anchor, values_before = open_nodes.pop()
            anchor_sizes[anchor] = values - values_before


def _known_settings(
    settings: dict[str, Any], section: type[Struct], complaints: list[str], prefix: str = ""
) -> dict[str, Any]:
    """The settings that `section` has. Each of the others adds to `complaints`."""
    defaults = section()
    known = {}
    for key, value in settings.items():
        if key not in section.__struct_fields__:
            from difflib import get_close_matches

            close = get_close_matches(str(key), section.__struct_fields__, n=1)
            suggestion = f" Did you mean {close[0]}?" if close else ""
            complaints.append(f"there is no setting {prefix}{key}.{suggestion}")
            continue
        default = getattr(defaults, key)
        if isinstance(default, Struct) and isinstance(value, dict | None):
            # A section whose every line is commented out reads as null.
            known[key] = _known_settings(value or {}, type(default), complaints, f"{prefix}{key}.")
        else:
            known[key] = value
    return known


def _explain(complaint: str, settings: dict[str, Any]) -> str:
    """Reword an error of msgspec's, with the setting's name and value."""
    problem, _, place = complaint.partition(" - at `$")
    keys = re.findall(r"\.(\w+)", place)
    value: Any = settings
    for key in keys:
        value = value.get(key)
    for term, words in _TYPE_NAMES.items():
        problem = problem.replace(term, words)
    shown = "" if isinstance(value, dict | list) else f" (it is {str(value)[:60]!r})"
    return f"{'.'.join(keys) or 'a setting'}{shown}: {problem[0].lower()}{problem[1:]}."


def older_workflows(top: Path, needed: int) -> list[str]:
    """The names of our workflows that install a release which cannot read this format."""
    names = []
    for file in sorted(top.glob(".github/workflows/darwin-memo*.yml")):
        mark = WORKFLOW_HEADER_PATTERN.search(text.read_text(file, CONFIG_LIMIT))
        readable_format = int(mark[2]) if mark else FORMAT
        if readable_format < needed:
            names.append(file.name)
    return names


def format_notice(needed: int, workflows: list[str]) -> str:
    return (
        f"This is the store's first record of format {needed}, and the release in {first_few(workflows)} "
        "refuses such a store. Run `darwin-memo upgrade`, and commit its changes with this one."
    )


def newer_notice(store: str, paths: list[str]) -> str:
    return (
        f"A newer release wrote {count(len(paths), 'record')} that this one keeps and cannot read in full, such as "
        f"{store}/{paths[0]}. Upgrade darwin-memo to the release that your team uses."
    )
