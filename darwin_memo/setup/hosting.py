"""What GitHub's runners and servers ask of our workflows."""

import re
from urllib.parse import urlsplit

from darwin_memo.base.git import Git
from darwin_memo.setup.templates import Fragment

LATEST = "ubuntu-latest"


def runner_for(python: object) -> Fragment:
    """The newest image for which setup-python has this version."""
    old = re.match(r"3\.([0-9])\b", str(python))
    return Fragment(LATEST if old is None else "ubuntu-24.04" if int(old[1]) >= 8 else "ubuntu-22.04")


def own_server(git: Git) -> str | None:
    """The host of `origin`, if that may be an Enterprise Server. SSH aliases are often github.com with a suffix."""
    host = urlsplit(git.web_address() or "").hostname or ""
    return host if "." in host and not re.search(r"(^|\.)(github\.com($|[-_])|ghe\.com$)", host) else None
