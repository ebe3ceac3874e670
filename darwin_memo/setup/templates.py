"""Fills in the files under `profiles/`, and works out where our workflows run and where they install us from.

That is never PyPI, where the name darwin-memo is another project's.
"""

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
from darwin_memo.github.api import SWEEP_WORKFLOW_PATH, WORKFLOW_PATH

_PACKAGE_FOLDER = Path(__file__).parents[1]
# Inside the package in a wheel, and beside it in a checkout.
PROFILES_FOLDER = (
    _PACKAGE_FOLDER / "profiles" if (_PACKAGE_FOLDER / "profiles").is_dir() else _PACKAGE_FOLDER.parent / "profiles"
)
WORKFLOW_TEMPLATES = {WORKFLOW_PATH: "evaluate.yml", SWEEP_WORKFLOW_PATH: "sweep.yml"}
WHEEL_NAME = f"darwin_memo-{__version__}-py3-none-any.whl"
LATEST_RUNNER = "ubuntu-latest"
_YAML_KEYWORDS = ("on", "off", "yes", "no", "true", "false", "null")


class Script(list[str]):
    """Shell commands, written one to a line."""


class Fragment(str):
    """YAML that goes in as it is, such as another template's result."""


def fill_template(template: str, values: Mapping[str, object]) -> bytes:
    """Fill each `{{name}}`. Values go in as JSON, which YAML reads as the data that it is.

    A slot on a line of its own becomes the mapping `name`, or a fragment, and leaves no line if that is empty.
    """

    def fill(slot: re.Match[str]) -> str:
        before, name, end = slot.groups()
        value = values[name]
        written = json.dumps(value, ensure_ascii=False)
        if "${{" in written:
            raise MemoError(f"{written} holds `${{{{`, which GitHub would run as an expression. Rename it.")
        is_alone = not before.strip()
        if isinstance(value, Fragment):
            return indent(value, before) if is_alone else before + value + end
        if is_alone:
            return indent(_yaml_entry(name, value), before) if value else ""
        if isinstance(value, Script):
            written = _yaml_script(value, depth=len(before) - len(before.lstrip()) + 2)
        return before + written + end

    content = (PROFILES_FOLDER / template).read_text(encoding="utf-8")
    return re.sub(r"^(.*?)\{\{(\w+)\}\}(\n?)", fill, content, flags=re.MULTILINE).encode()


def _yaml_entry(name: str, value: object) -> str:
    is_plain = re.fullmatch(r"[A-Za-z_][\w-]*", name) and name.lower() not in _YAML_KEYWORDS
    key = name if is_plain else json.dumps(name)
    if isinstance(value, dict):
        entries = [_yaml_entry(inner_name, inner_value) for inner_name, inner_value in value.items()]
        return f"{key}:\n" + indent("".join(entries), "  ")
    remark = " # zizmor: ignore[unpinned-images] as in the project's own workflow" if name == "image" else ""
    return f"{key}: {json.dumps(value)}{remark}\n"


def _yaml_script(script: Script, depth: int) -> str:
    if not all(line.isprintable() for line in script):
        return json.dumps("\n".join(script))
    return f"\n{' ' * depth}".join(["|", *script])


def runner_for(python: object) -> Fragment:
    """The newest image for which setup-python has this version."""
    old = re.match(r"3\.([0-9])\b", str(python))
    if old is None:
        return Fragment(LATEST_RUNNER)
    return Fragment("ubuntu-24.04" if int(old[1]) >= 8 else "ubuntu-22.04")


def own_server(git: Git) -> str | None:
    """The host of `origin`, if that may be an Enterprise Server. SSH aliases are often github.com with a suffix."""
    host = urlsplit(git.web_address() or "").hostname or ""
    return host if "." in host and not re.search(r"(^|\.)(github\.com($|[-_])|ghe\.com$)", host) else None


def install_source(root: Path, top: Path, install_from: str | None) -> tuple[str, dict[Path, bytes]]:
    """What the workflows install, and the wheel to put into the store if there is no address for it."""
    spec = _own_git_url() if install_from is None else check_spec(install_from)
    if spec:
        return spec, {}
    return f"./{(root / WHEEL_NAME).relative_to(top)}", {root / WHEEL_NAME: _build_wheel()}


def check_spec(spec: str) -> str:
    """Refuse anything but a URL or a path, with or without `NAME @` before it."""
    location = re.sub(r"^[\w.-]+(\[[\w, -]*\])?\s*@\s*(?=[\w+]+:)", "", spec.strip())
    if location.startswith("-") or not ("/" in location or location == "." or location.endswith((".whl", ".tar.gz"))):
        raise MemoError(
            f"--install-from needs a git URL, a wheel's URL or a path in the repository, not {spec!r}. "
            "The name darwin-memo on PyPI belongs to another project."
        )
    if re.search(r"https?://[^/]*@", location):
        raise MemoError("--install-from holds credentials, which would be committed. Give the URL without them.")
    return spec.strip()


def _own_git_url() -> str | None:
    """The public URL and commit that this very installation came from, if it did."""
    origin = json.loads(distribution("darwin-memo").read_text("direct_url.json") or "{}")
    url = urlsplit(origin.get("url", ""))
    vcs = origin.get("vcs_info", {})
    is_public = url.scheme == "https" and "@" not in url.netloc and url.hostname not in ("localhost", "127.0.0.1")
    if vcs.get("vcs") != "git" or not is_public:
        return None
    subfolder = f"#subdirectory={origin['subdirectory']}" if origin.get("subdirectory") else ""
    return f"git+{url.geturl()}@{vcs['commit_id']}{subfolder}"


def _build_wheel() -> bytes:
    """This installation, packed again. No build tool or source checkout is needed."""
    installed = distribution("darwin-memo")
    info = f"darwin_memo-{__version__}.dist-info"
    files = {}
    for folder, prefix in ((_PACKAGE_FOLDER, "darwin_memo"), (PROFILES_FOLDER, "darwin_memo/profiles")):
        for path in sorted(folder.rglob("*")):
            if path.is_file() and "__pycache__" not in path.parts:
                files[f"{prefix}/{path.relative_to(folder)}"] = path.read_bytes()
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        files[f"{info}/{name}"] = (installed.read_text(name) or "").encode()
    files[f"{info}/WHEEL"] = b"Wheel-Version: 1.0\nGenerator: darwin-memo\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    record = ""
    for name, content in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
        record += f"{name},sha256={digest},{len(content)}\n"
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as wheel:
        for name, content in files.items():
            wheel.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()
