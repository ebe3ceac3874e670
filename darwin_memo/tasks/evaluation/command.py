"""One run, on one side, of any test command that writes JUnit XML."""

from collections.abc import Collection
from pathlib import Path

from msgspec.structs import replace
from wcmatch import glob

from darwin_memo.base.errors import Abstain, MemoError
from darwin_memo.base.process import last_words
from darwin_memo.tasks.evaluation.junit import read_junit
from darwin_memo.tasks.evaluation.observation import Observation
from darwin_memo.tasks.evaluation.side import Side


class CommandSide(Side):
    """Knows no way to pick cases, so every run is a whole one."""

    def _reports(self) -> list[Path]:
        flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.NODIR
        folder = self.checkout.folder
        return [
            folder / name for name in sorted(glob.glob(self.project.evaluation.junit, root_dir=folder, flags=flags))
        ]

    def run(
        self,
        *,
        select: Collection[str] | None = None,
        files: Collection[str] | None = None,
        shard: tuple[int, int] = (0, 1),
    ) -> Observation:
        evaluation = self.project.evaluation
        variables = self.environment.with_path(self.environment.roots(self.checkout, self.packaging)) | {
            "DARWIN_MEMO_SHARD": str(shard[0] + 1),
            "DARWIN_MEMO_SHARDS": str(shard[1]),
        }
        for stale in self._reports():  # From the last run, or committed.
            if stale.parent.resolve().is_relative_to(self.checkout.top):
                stale.unlink()
        what = f"The test command on {self.name}"
        code = self.execute(what, ["sh", "-c", evaluation.command or ""], self.checkout.folder, variables)
        if code > 128 and code != 255:
            raise Abstain(f"{what} was killed (exit code {code}). Look at its log, and retry.")
        if not (reports := self._reports()):
            raise Abstain(f"{what} wrote no report at {evaluation.junit} (exit code {code}).", last_words(self.log))
        try:
            return replace(read_junit(reports, self.checkout.top), exit_code=code)
        except MemoError as error:
            raise Abstain(f"On {self.name}: {str(error).replace(f'{self.checkout.folder}/', '')}") from None
