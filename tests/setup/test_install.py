"""The package as users get it, outside the checkout."""

import json
import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.repo import ROOT, Repo, make_venv


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_install(tmp_path, installer_environment, source):
    copy = Repo(tmp_path / "source")
    for name in ("darwin_memo", "profiles"):
        shutil.copytree(ROOT / name, copy.path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy.path)
    Repo.bare_project(copy.path, {})
    spec = f"git+{copy.path.as_uri()}"
    if source == "wheel":
        subprocess.run(
            [sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path / "dist", copy.path], check=True
        )
        (spec,) = (tmp_path / "dist").glob("*.whl")
    site = make_venv(tmp_path / "venv", modules=())
    # Dependencies are borrowed from our environment by a plain path, which leaves its editable install out.
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    install = [tmp_path / "venv/bin/python", "-m", "pip", "install", "-q", "--no-deps", "--ignore-installed", spec]
    subprocess.run(install, check=True, env=installer_environment)
    shutil.rmtree(copy.path)

    command = [tmp_path / "venv/bin/darwin-memo", "demo", "--out", "demo.json"]
    narration = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert (site / "darwin_memo/profiles").is_dir()
    assert (site / "darwin_memo/web/bundle/app.js").is_file()
    assert "scripted" in narration
    export = json.loads((tmp_path / "demo.json").read_text())
    lessons = {lesson["text"].split()[0]: lesson for lesson in reversed(export["lessons"])}
    assert lessons["Never"]["energy"] > 1.4
    assert lessons["When"]["checks"]["caught"] == 3
    assert (lessons["Use"]["status"], lessons["Use"]["broke"]) == ("removed", 3)
    assert "before any task needed it" in lessons["Staging"]["reason"]
    assert export["stats"]["merged"] == 1
    assert [bool(ticket["abstained"]) for ticket in export["tickets"] if ticket["status"] == "pending"] == [True]
