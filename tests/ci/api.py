"""A stand-in for the parts of GitHub's REST API that we call."""

import json
import re
import time
from urllib.parse import urlencode

NAME = "team/shop"
TOKEN = "token-for-tests"
REPOSITORY = {"id": 1, "default_branch": "main"}
FORK = {"id": 2}
PAGE = 2


class Api:
    """Pages are tiny, so every listing pages. `interrupt(request)` may answer in GitHub's place."""

    def __init__(self, resolve):
        self.pulls, self.runs, self.artifacts, self.zips = [], [], [], {}
        self.downloads = []
        self.interrupt = lambda request: None
        self.url = self.storage_url = ""
        self._resolve = resolve

    def storage(self, request):
        self.downloads.append(request)
        return 200, self.zips[int(request.path[1:])]

    def answer(self, request):
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return 401, {"message": "Bad credentials"}
        if reply := self.interrupt(request):
            return reply
        path, query = request.path.removeprefix(f"/repos/{NAME}"), request.query
        if path == "":
            return 200, REPOSITORY
        if path == "/pulls" and request.method == "POST":
            fields = json.loads(request.body)
            return 201, self.add_pull(fields["head"], fields["base"])
        if path == "/pulls":
            pulls = [
                pull
                for pull in reversed(self.pulls)
                if query["state"] in ("all", pull["state"])
                and query.get("head") in (None, f"team:{pull['head']['ref']}")
            ]
            if query.get("sort") == "updated":
                pulls.sort(key=lambda pull: pull["updated_at"], reverse=True)
            return self._page(request, pulls)
        if found := re.fullmatch(r"/commits/(\w+)/pulls", path):
            return self._page(request, [pull for pull in self.pulls if pull["merge_commit_sha"] == found[1]])
        if re.fullmatch(r"/actions/workflows/[\w.-]+/runs", path):
            wanted = {"head_branch": query.get("branch"), "head_sha": query.get("head_sha")}
            runs = [run for run in reversed(self.runs) if all(v in (None, run[k]) for k, v in wanted.items())]
            return self._page(request, runs, "workflow_runs")
        if (found := re.fullmatch(r"/actions/runs/(\d+)", path)) and int(found[1]) <= len(self.runs):
            return 200, self.runs[int(found[1]) - 1]
        if found := re.fullmatch(r"/actions/runs/(\d+)/artifacts", path):
            own = [each for each in self.artifacts if each["workflow_run"]["id"] == int(found[1])]
            return self._page(request, own, "artifacts")
        if found := re.fullmatch(r"/actions/artifacts/(\d+)/zip", path):
            if int(found[1]) not in self.zips:
                return 410, {"message": "Artifact has expired"}
            return 302, b"", {"Location": f"{self.storage_url}/{found[1]}"}
        return 404, {"message": "Not Found"}

    def _page(self, request, items, key=None):
        page = int(request.query.get("page", 1))
        shown = items[(page - 1) * PAGE : page * PAGE]
        following = f"{self.url}{request.path}?{urlencode(request.query | {'page': page + 1})}"
        headers = {"Link": f'<{following}>; rel="next"'} if items[page * PAGE :] else {}
        return 200, {key: shown} if key else shown, headers

    def add_pull(self, branch, base, source=REPOSITORY, draft=False):
        number = len(self.pulls) + 1
        self.pulls.append(
            {
                "number": number,
                "html_url": f"https://github.example/{NAME}/pull/{number}",
                "state": "open",
                "draft": draft,
                "head": {"ref": branch, "sha": self._resolve(branch), "repo": source},
                "base": {"ref": base, "sha": self._resolve(base), "repo": REPOSITORY},
                "updated_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
                "closed_at": None,
                "merged_at": None,
                "merge_commit_sha": None,
            }
        )
        return self.pulls[-1]

    def add_run(self, event, branch, commit, source=REPOSITORY):
        number = len(self.runs) + 1
        self.runs.append(
            {
                "id": number,
                "event": event,
                "path": ".github/workflows/darwin-memo-evaluate.yml",
                "head_branch": branch,
                "head_sha": commit,
                "status": "completed",
                "repository": REPOSITORY,
                "head_repository": source,
                "html_url": f"https://github.example/{NAME}/actions/runs/{number}",
            }
        )
        return self.runs[-1]

    def add_artifact(self, run, name, content):
        number = len(self.artifacts) + 1
        origin = {"id": run["id"], "head_sha": run["head_sha"]}
        self.artifacts.append({"id": number, "name": name, "size_in_bytes": len(content), "workflow_run": origin})
        self.zips[number] = content
