"""Fuzz the parsers of tests/parsers.py with atheris, which is installed apart: pip install atheris

python tools/fuzz.py SECONDS [PARSER...]

Add what it finds to FINDINGS in tests/test_parsers.py.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parents[1]))


def fuzz(name: str, seconds: str, corpus: Path) -> None:
    with atheris.instrument_imports(include=["darwin_memo", "yaml", "markdown_it", "wcmatch", "bracex"]):
        from tests.parsers import PARSERS, assert_plain

    for number, sample in enumerate(PARSERS[name][1]):
        (corpus / str(number)).write_bytes(sample)
        assert_plain(name, sample)  # The first run may have a project to set up, which must not count as a hang.
    options = [f"-max_total_time={seconds}", "-timeout=5", f"-artifact_prefix={corpus}/", "-seed=1"]
    atheris.Setup([sys.argv[0], *options, str(corpus)], lambda data: assert_plain(name, data))
    atheris.Fuzz()


def main(seconds: str, *names: str) -> None:
    """Each parser gets a process, since the fuzzer ends the one that it runs in."""
    from tests.parsers import PARSERS

    os.environ["DARWIN_MEMO_MODEL"] = "none"
    failed = False
    for name in names or PARSERS:
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder, "scratch")  # The fuzzer's exit skips Python's own tidying up.
            seeds = Path(folder, "seeds")
            scratch.mkdir()
            seeds.mkdir()
            command = [sys.executable, __file__, "--one", name, seconds, str(seeds)]
            done = subprocess.run(command, env=os.environ | {"TMPDIR": str(scratch)}, capture_output=True)
            found = [path.read_bytes() for kind in ("crash", "timeout", "oom") for path in seeds.glob(f"{kind}-*")]
        failed |= bool(done.returncode)
        said = (done.stdout[:2000] or done.stderr[-900:]) if done.returncode else done.stderr.splitlines()[-1]
        print(f"{name}: {said.decode(errors='replace')}", *found, flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        fuzz(sys.argv[2], sys.argv[3], Path(sys.argv[4]))
    main(*sys.argv[1:] or ["60"])
