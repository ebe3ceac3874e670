"""A stand-in for the parts of GitHub's REST API that we call, with the limits that GitHub documents."""

import json
import re
import subprocess
import tempfile
import time
from urllib.parse import urlencode

from darwin_memo.base.text import days_ago

NAME = "team/shop"
TOKEN = "token-for-tests"
REPOSITORY = {"id": 1, "default_branch": "main"}
FORK = {"id": 2}
WEB = f"https://github.example/{NAME}"
HOURLY_LIMIT = 1000
NOT_FOUND = 404, {"message": "Not Found"}


class Api:
    """Pages are tiny unless `page_limit` is raised, so every listing pages.

    `interrupt(request)` may answer in GitHub's place. `requests` are those of this hour. A listing with a filter
    leaves out the runs whose ids are `unindexed`. The version is the one that has no `merge_commit_sha`.
    """

    def __init__(self, resolve, remote=None):
        self.pulls, self.runs, self.artifacts, self.zips = [], [], [], {}
        self.requests, self.downloads = [], []
        self.comments = {"pulls": [], "issues": []}
        self.permissions, self.introduced_by, self.unindexed = {}, {}, set()
        self.page_limit, self.retention_days, self.signs = 2, 90, True
        self.environment_branches = None
        self.interrupt = lambda request: None
        self.url = self.storage_url = ""
        self._resolve, self._remote = resolve, remote

    def storage(self, request):
        self.downloads.append(request)
        return 200, self.zips[int(request.path[1:])]

    def answer(self, request):
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return 401, {"message": "Bad credentials"}
        self.requests.append(request)
        if len(self.requests) > HOURLY_LIMIT:
            used_up = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + 3000}
            return 403, {"message": "API rate limit exceeded for installation"}, used_up
        status, body, headers = (*(self.interrupt(request) or self._route(request)), {})[:3]
        return status, body, {"x-ratelimit-remaining": HOURLY_LIMIT - len(self.requests)} | headers

    def _route(self, request):
        routes = {
            "GET ": lambda request: (200, REPOSITORY),
            "GET /pulls": self._list_pulls,
            "POST /pulls": self._open_pull,
            r"GET /pulls/(\d+)": lambda request, number: self._one(self.pulls, number),
            r"GET /commits/(\w+)/pulls": self._pulls_of_commit,
            r"GET /actions/workflows/[\w.-]+/runs": self._list_runs,
            r"GET /actions/runs/(\d+)": lambda request, number: self._one(self.runs, number),
            r"GET /actions/runs/(\d+)/artifacts": self._list_artifacts,
            r"GET /actions/artifacts/(\d+)/zip": self._download,
            "GET /(pulls|issues)/comments": self._list_comments,
            "GET /collaborators/([^/]+)/permission": self._permission,
            "GET /environments/darwin-memo(/deployment-branch-policies)?": self._environment,
            "POST /git/trees": self._make_tree,
            "POST /git/commits": self._make_commit,
        }
        call = f"{request.method} {request.path.removeprefix('/api/v3').removeprefix(f'/repos/{NAME}')}"
        for pattern, route in routes.items():
            if found := re.fullmatch(pattern, call):
                return route(request, *found.groups())
        return NOT_FOUND

    def _list_pulls(self, request):
        query = request.query
        pulls = [
            pull
            for pull in reversed(self.pulls)
            if query["state"] in ("all", pull["state"]) and query.get("head") in (None, f"team:{pull['head']['ref']}")
        ]
        if query.get("sort") == "updated":
            pulls.sort(key=lambda pull: pull["updated_at"], reverse=True)
        return self._page(request, pulls)

    def _open_pull(self, request):
        fields = json.loads(request.body)
        return 201, self.add_pull(fields["head"], fields["base"])

    def _pulls_of_commit(self, request, commit):
        return self._page(request, [self.introduced_by[commit]] if commit in self.introduced_by else [])

    def _list_runs(self, request):
        query, runs = request.query, self.runs[::-1]
        if query.keys() - {"page", "per_page"}:
            wanted = {"head_branch": query.get("branch"), "head_sha": query.get("head_sha")}
            runs = [
                run
                for run in runs
                if all(value in (None, run[name]) for name, value in wanted.items())
                and run["created_at"] >= query.get("created", "").removeprefix(">=")
                and run["id"] not in self.unindexed
            ][:1000]
        return self._page(request, runs, "workflow_runs")

    def _one(self, items, number):
        return (200, items[int(number) - 1]) if int(number) <= len(items) else NOT_FOUND

    def _list_artifacts(self, request, run):
        own = [each for each in self.artifacts if each["workflow_run"]["id"] == int(run)]
        return self._page(request, own, "artifacts")

    def _download(self, request, number):
        if int(number) not in self.zips:
            return 410, {"message": "Artifact has expired"}
        return 302, b"", {"Location": f"{self.storage_url}/{number}"}

    def _list_comments(self, request, kind):
        since = request.query.get("since", "")
        return self._page(request, [each for each in self.comments[kind] if each["updated_at"] >= since])

    def _permission(self, request, login):
        return (200, {"permission": self.permissions[login]}) if login in self.permissions else NOT_FOUND

    def _environment(self, request, policies):
        names = self.environment_branches
        if policies:
            return self._page(request, [{"name": name, "type": "branch"} for name in names], "branch_policies")
        chosen = None if names is None else {"protected_branches": False, "custom_branch_policies": True}
        return 200, {"deployment_branch_policy": chosen}

    def _write_object(self, kind, content):
        command = ["git", "hash-object", "-w", "-t", kind, "--stdin"]
        return subprocess.check_output(command, cwd=self._remote.path, input=content.encode()).decode().strip()

    def _make_tree(self, request):
        fields = json.loads(request.body)
        with tempfile.TemporaryDirectory() as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            self._remote.git("read-tree", fields["base_tree"], **index)
            for each in fields["tree"]:
                entry = f"{each['mode']},{self._write_object('blob', each['content'])},{each['path']}"
                self._remote.git("update-index", "--add", "--cacheinfo", entry, **index)
            return 201, {"sha": self._remote.git("write-tree", **index)}

    def _make_commit(self, request):
        """GitHub signs a bot's commit that names no author or committer."""
        fields = json.loads(request.body)
        signed = self.signs and not fields.keys() & {"author", "committer", "signature"}
        who = f"GitHub <noreply@github.example> {int(time.time())} +0000"
        lines = [f"tree {fields['tree']}", *(f"parent {each}" for each in fields["parents"])]
        lines += [f"author {who}", f"committer {who}", *["gpgsig by GitHub"] * signed, "", fields["message"]]
        return 201, {"sha": self._write_object("commit", "\n".join(lines)), "verification": {"verified": signed}}

    def _page(self, request, items, key=None):
        page, size = int(request.query.get("page", 1)), min(int(request.query.get("per_page", 30)), self.page_limit)
        shown = items[(page - 1) * size : page * size]
        following = f"{self.url.removesuffix('/api/v3')}{request.path}?{urlencode(request.query | {'page': page + 1})}"
        headers = {"Link": f'<{following}>; rel="next"'} if len(items) > page * size else {}
        return 200, {key: shown} if key else shown, headers

    def add_pull(self, branch, base, source=REPOSITORY, draft=False, commits=None):
        number = len(self.pulls) + 1
        head, target = commits or (self._resolve(branch), self._resolve(base))
        self.pulls.append(
            {
                "number": number,
                "html_url": f"{WEB}/pull/{number}",
                "state": "open",
                "draft": draft,
                "head": {"ref": branch, "sha": head, "repo": source},
                "base": {"ref": base, "sha": target, "repo": REPOSITORY},
                "stack": None,
                "created_at": days_ago(0),
                "updated_at": days_ago(0),
                "closed_at": None,
                "merged_at": None,
            }
        )
        return self.pulls[-1]

    def add_run(self, event, branch, commit, source=REPOSITORY, days=0):
        number = len(self.runs) + 1
        self.runs.append(
            {
                "id": number,
                "event": event,
                "path": ".github/workflows/darwin-memo-evaluate.yml",
                "display_title": "darwin-memo evaluate",
                "head_branch": branch,
                "head_sha": commit,
                "status": "completed",
                "run_attempt": 1,
                "created_at": days_ago(days),
                "updated_at": days_ago(days),
                "repository": REPOSITORY,
                "head_repository": source,
                "html_url": f"{WEB}/actions/runs/{number}",
            }
        )
        return self.runs[-1]

    def rerun(self, run):
        """It keeps its id, and its place in the listing."""
        run |= {"run_attempt": run["run_attempt"] + 1, "updated_at": days_ago(0)}

    def add_artifact(self, run, name, content):
        number = max(self.zips, default=0) + 1
        self.artifacts.append(
            {
                "id": number,
                "name": name,
                "size_in_bytes": len(content),
                "created_at": days_ago(0),
                "expires_at": days_ago(-self.retention_days),
                "workflow_run": {"id": run["id"], "head_sha": run["head_sha"]},
            }
        )
        self.zips[number] = content

    def add_comment(self, login, body, path=None, place="pull/1", days=0):
        """With a `path`, it is on the diff. The Actions token sees a private member as a mere contributor."""
        kind, anchor = ("pulls", "discussion_r") if path else ("issues", "issuecomment-")
        number = (1 << 32) + len(self.comments[kind])
        self.comments[kind].append(
            {
                "id": number,
                "body": body,
                "html_url": f"{WEB}/{place}#{anchor}{number}",
                "user": login and {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"},
                "author_association": "CONTRIBUTOR",
                "updated_at": days_ago(days),
            }
            | ({"path": path} if path else {})
        )
        return self.comments[kind][-1]
