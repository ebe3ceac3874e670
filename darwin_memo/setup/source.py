"""Where a workflow installs darwin-memo from. Never from PyPI, where the name is another project's."""

import base64
import hashlib
import io
import json
import re
import zipfile
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urlsplit

from darwin_memo.base.errors import MemoError
from darwin_memo.base.version import __version__
from darwin_memo.setup.templates import PACKAGE, PROFILES_FOLDER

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
