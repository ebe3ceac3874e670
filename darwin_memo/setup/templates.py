"""Fills in the files under `profiles/`."""

import base64
import hashlib
import io
import json
import re
import zipfile
from collections.abc import Mapping
from importlib.metadata import distribution
from pathlib import Path
from textwrap import indent
from urllib.parse import urlsplit

from darwin_memo import __version__
from darwin_memo.base.errors import MemoError
from darwin_memo.base.git import Git

# JOINED templates:
# Fills in the files under `profiles/`.

PACKAGE = Path(__file__).parents[1]
# Inside the package in a wheel, and beside it in a checkout.
PROFILES_FOLDER = PACKAGE / "profiles" if (PACKAGE / "profiles").is_dir() else PACKAGE.parent / "profiles"
_KEYWORDS = ("on", "off", "yes", "no", "true", "false", "null")


class Script(list[str]):
    """Shell commands, written one to a line."""


class Fragment(str):
    """YAML that goes in as it is, such as another template's result."""


def render(template: str, values: Mapping[str, object]) -> bytes:
    """Fill each `{{name}}`. Values go in as JSON, which YAML reads as the data that it is.

    A slot on a line of its own becomes the mapping `name`, or a fragment, and leaves no line if that is empty.
    """

    def fill(slot: re.Match[str]) -> str:
        before, name, end = slot.groups()
        value = values[name]
        written = json.dumps(value, ensure_ascii=False)
        if "${{" in written:
            raise MemoError(f"{written} holds `${{{{`, which GitHub would run as an expression. Rename it.")
        if not before.strip():
            return indent(value if isinstance(value, Fragment) else _entry(name, value) if value else "", before)
        if isinstance(value, Fragment):
            written = value
        elif isinstance(value, Script) and all(line.isprintable() for line in value):
            margin = " " * (len(before) - len(before.lstrip()) + 2)
            written = "|" + "".join(f"\n{margin}{line}" for line in value)
        elif isinstance(value, Script):
            written = json.dumps("\n".join(value))
        return before + written + end

    content = (PROFILES_FOLDER / template).read_text(encoding="utf-8")
    return re.sub(r"^(.*?)\{\{(\w+)\}\}(\n?)", fill, content, flags=re.MULTILINE).encode()


def _entry(name: str, value: object) -> str:
    plain = re.fullmatch(r"[A-Za-z_][\w-]*", name) and name.lower() not in _KEYWORDS
    key = name if plain else json.dumps(name)
    if isinstance(value, dict):
        return f"{key}:\n" + indent("".join(_entry(*each) for each in value.items()), "  ")
    remark = " # zizmor: ignore[unpinned-images] as in the project's own workflow" if name == "image" else ""
    return f"{key}: {json.dumps(value)}{remark}\n"


# JOINED hosting:
# What GitHub's runners and servers ask of our workflows.

LATEST = "ubuntu-latest"


def runner_for(python: object) -> Fragment:
    """The newest image for which setup-python has this version."""
    old = re.match(r"3\.([0-9])\b", str(python))
    return Fragment(LATEST if old is None else "ubuntu-24.04" if int(old[1]) >= 8 else "ubuntu-22.04")


def own_server(git: Git) -> str | None:
    """The host of `origin`, if that may be an Enterprise Server. SSH aliases are often github.com with a suffix."""
    host = urlsplit(git.web_address() or "").hostname or ""
    return host if "." in host and not re.search(r"(^|\.)(github\.com($|[-_])|ghe\.com$)", host) else None


# JOINED source:
# Where a workflow installs darwin-memo from. Never from PyPI, where the name is another project's.

WHEEL_NAME = f"darwin_memo-{__version__}-py3-none-any.whl"


def check_spec(spec: str) -> str:
    """A URL or a path, with or without `NAME @` before it."""
    location = re.sub(r"^[\w.-]+(\[[\w, -]*\])?\s*@\s*(?=[\w+]+:)", "", spec.strip())
    if location.startswith("-") or not ("/" in location or location == "." or location.endswith((".whl", ".tar.gz"))):
        raise MemoError(
            f"--install-from needs a git URL, a wheel's URL or a path in the repository, not {spec!r}. "
            "The name darwin-memo on PyPI belongs to another project."
        )
    if re.search(r"https?://[^/]*@", location):
        raise MemoError("--install-from holds credentials, which would be committed. Give the URL without them.")
    return spec.strip()


def for_workflows(root: Path, top: Path, install_from: str | None) -> tuple[str, dict[Path, bytes]]:
    """What the workflows install, and the wheel to put into the store if there is no address for it."""
    if spec := check_spec(install_from) if install_from is not None else own_git_url():
        return spec, {}
    return f"./{(root / WHEEL_NAME).relative_to(top)}", {root / WHEEL_NAME: build_wheel()}


def own_git_url() -> str | None:
    """The public URL and commit that this very installation came from, if it did."""
    origin = json.loads(distribution("darwin-memo").read_text("direct_url.json") or "{}")
    url, vcs = urlsplit(origin.get("url", "")), origin.get("vcs_info", {})
    if (
        vcs.get("vcs") != "git"
        or url.scheme != "https"
        or "@" in url.netloc
        or url.hostname in ("localhost", "127.0.0.1")
    ):
        return None
    subfolder = f"#subdirectory={origin['subdirectory']}" if origin.get("subdirectory") else ""
    return f"git+{url.geturl()}@{vcs['commit_id']}{subfolder}"


def build_wheel() -> bytes:
    """This installation, packed again. No build tool or source checkout is needed."""
    installed, info = distribution("darwin-memo"), f"darwin_memo-{__version__}.dist-info"
    files = _files(PACKAGE, "darwin_memo") | _files(PROFILES_FOLDER, "darwin_memo/profiles")
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        files[f"{info}/{name}"] = (installed.read_text(name) or "").encode()
    files[f"{info}/WHEEL"] = b"Wheel-Version: 1.0\nGenerator: darwin-memo\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    record = "".join(f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as wheel:
        for name, content in files.items():
            wheel.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def _files(folder: Path, prefix: str) -> dict[str, bytes]:
    paths = sorted(path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {f"{prefix}/{path.relative_to(folder)}": path.read_bytes() for path in paths}


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
