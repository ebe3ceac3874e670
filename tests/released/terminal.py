"""The `darwin-memo` command, through its entry point. It runs in this process, since a start costs more than a call."""

import contextlib
import gc
import json
import shlex
import signal
import sys
from unittest.mock import patch

from click.testing import CliRunner

from darwin_memo.cli.main import main


def run(folder, *arguments, feed=""):
    """The exit code, stdout and stderr."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)}
    thresholds, code = gc.get_threshold(), 0
    with (
        contextlib.chdir(folder),
        patch.object(sys, "argv", ["darwin-memo", *map(str, arguments)]),
        CliRunner().isolation(feed) as streams,
    ):
        try:
            main()
        except SystemExit as end:
            code = end.code or 0
        finally:
            gc.set_threshold(*thresholds)
            for number, handler in handlers.items():
                signal.signal(number, handler)
        sys.stdout.flush()
        sys.stderr.flush()
        return code, streams[0].getvalue().decode(), streams[1].getvalue().decode()


def answer(folder, *arguments, code=0, feed=""):
    ended, output, errors = run(folder, *arguments, "--json", feed=feed)
    assert ended == code, f"{arguments} ended with {ended}: {output}{errors}"
    return json.loads(output)


class Terminal:
    """Runs a line with --json, and notes its result. `{name}` is filled from `values`; a comment tells runs apart."""

    def __init__(self, facts, folder, **values):
        self.facts, self.folder, self.values = facts, folder, values

    def __call__(self, line, code=0, feed="", **values):
        words = [word.format(**self.values | values) for word in shlex.split(line, comments=True)]
        return self.facts.result(line, answer(self.folder, *words, code=code, feed=feed), f"exit={code}")
