"""A private repository over HTTP, served by git's own backend."""

import base64
import os
import subprocess
from urllib.parse import urlencode

from tests.github.api import NAME, TOKEN

CREDENTIALS = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()


def private_git(folder):
    def answer(request):
        if request.headers.get("Authorization", "").partition(" ")[2] != CREDENTIALS:
            return 401, b"", {"WWW-Authenticate": 'Basic realm="GitHub"'}
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "REMOTE_USER": "x-access-token",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path.removeprefix(f"/{NAME}"),
            "QUERY_STRING": urlencode(request.query),
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
        }
        reply = subprocess.run(["git", "http-backend"], input=request.body, env=variables, capture_output=True).stdout
        head, _, body = reply.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        headers.pop("Content-Length", None)
        return int(headers.pop("Status", "200")[:3]), body, headers

    return answer
