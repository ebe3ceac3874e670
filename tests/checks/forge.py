"""A repository that accepts pull requests as GitHub does, with a clock that a test moves."""

from darwin_memo.checks.accepted import accepted_changes
from darwin_memo.store.folder import Store
from tests.repo import Repo

MINUTE, HOUR, DAY = 60, 3600, 86400
JUNE_FIRST = 1780272000  # 2026
GITHUB = "noreply@github.com"
NEWS = {"paths": ["shop/**"], "needs": ["news/*"]}


class Forge(Repo):
    def __init__(self, path):
        super().__init__(path)
        self.now = JUNE_FIRST
        self.path.mkdir()
        self.git("init", "-q", "-b", "main")
        self.push("README.md", message="Start")

    def at_now(self, *args, author="ann", committer=None):
        return self.git(
            *args,
            GIT_AUTHOR_DATE=f"{self.now} +0000",
            GIT_COMMITTER_DATE=f"{self.now} +0000",
            GIT_AUTHOR_NAME=author,
            GIT_AUTHOR_EMAIL=f"{author}@example.invalid",
            GIT_COMMITTER_EMAIL=committer or f"{author}@example.invalid",
        )

    def push(self, files, after=HOUR, message=None, **who):
        """Commits one new file, or these files, to the current branch."""
        self.now += after
        files = {files: f"# {files}\n"} if isinstance(files, str) else files
        self.write(files)
        self.git("add", "-A")
        self.at_now("commit", "-q", "-m", message or f"Write {' and '.join(files)}", **who)
        return self.git("rev-parse", "HEAD")

    def propose(self, number, *commits, start="main", **who):
        """A pull request whose commits are an hour apart."""
        self.branch(f"work-{number}", start)
        for files in commits:
            self.push(files, **who)
        self.publish(number)

    def publish(self, number, kind="pull"):
        self.git("update-ref", f"refs/{kind}/{number}/head", "HEAD")
        self.switch("main")

    def accept(self, number, how="squash", message=None, author="ann"):
        self.now += HOUR
        branch, who = f"work-{number}", {"author": author, "committer": GITHUB}
        if how == "squash":
            self.git("merge", "-q", "--squash", branch)
            self.at_now("commit", "-q", "-m", message or f"Some work (#{number})", **who)
        elif how == "merge":
            self.at_now(
                "merge", "-q", "--no-ff", "-m", message or f"Merge pull request #{number} from x", branch, **who
            )
        else:
            self.at_now("cherry-pick", *self.git("rev-list", "--reverse", "--no-merges", f"main..{branch}").split())

    def clone(self, *options, name="clone"):
        self.git("config", "uploadpack.allowFilter", "true")
        self.git("clone", "-q", "--single-branch", *options, self.path.as_uri(), self.path.parent / name)
        return Clone(self.path.parent / name)


class Clone(Repo):
    """It has no store until a test makes one."""

    def __init__(self, path):
        super().__init__(path)
        self.notices = []

    @property
    def opened(self):
        return Store(self.store, self.notices.append)

    def changes(self, **options):
        return accepted_changes(self.opened, "HEAD", **options)

    def drafted(self, change):
        return self.git("diff", "--name-only", *change.draft).split()
