"""Runs actionlint and zizmor on our own workflows, and on what `init` generates for each kind of project."""

import subprocess
import sys
import tempfile
from pathlib import Path

from darwin_memo import Memory

OWN_CI = """
on: pull_request
jobs:
  test:
    runs-on: ubuntu-latest
    strategy: {matrix: {postgres: [16, 17]}}
    env: {DATABASE_URL: "postgres://shop:shop@localhost/shop", DEBUG: true, TOKEN: "${{ secrets.TOKEN }}"}
    services:
      redis: {image: redis, ports: [6379/tcp]}
      postgres:
        image: postgres:${{ matrix.postgres }}
        env: {POSTGRES_PASSWORD: shop}
        ports: ["5432:5432"]
        options: --health-cmd "pg_isready -U shop" --health-interval 10s
    steps:
      - run: sudo apt-get install -y libpq-dev
      - run: pytest
"""
PROJECTS = {
    "pip": ("github-pytest", {"pyproject.toml": '[project]\nname = "shop"\n', ".gitmodules": ""}),
    "uv": ("github-pytest", {"pyproject.toml": "[dependency-groups]\ntest = []\n", "uv.lock": ""}),
    "poetry": ("github-pytest", {"pyproject.toml": "[tool.poetry]\n"}),
    "requirements": ("github-pytest", {"requirements-dev.txt": "pytest\n"}),
    "jest": ("github-junit", {"package.json": '{"devDependencies": {"jest": "*"}}'}),
    "pnpm": ("github-junit", {"package.json": '{"devDependencies": {"vitest": "*"}}', "pnpm-lock.yaml": ""}),
    "old-python": ("github-pytest", {"requirements.txt": "", ".python-version": "3.8"}),
    "pdm": ("github-pytest", {"pyproject.toml": '[project]\nname = "shop"\n', "pdm.lock": ""}),
    "tox": ("github-pytest", {"tox.ini": "[testenv]\ndeps = Django>=5; python_version > '3'\n"}),
    "siblings": ("github-pytest", {"a b/setup.py": "", "c/pyproject.toml": "[project]\n", "c/uv.lock": ""}),
    "services": ("github-pytest", {"requirements.txt": "", ".github/workflows/tests.yaml": OWN_CI}),
}


def generate(folder: Path, profile: str, files: dict[str, str]) -> None:
    subprocess.run(["git", "init", "--quiet", "--initial-branch=main", folder], check=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    Memory.init(folder, profile=profile)


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        for name, (profile, files) in PROJECTS.items():
            generate(Path(scratch, name), profile, files)
        workflows = [*Path(__file__).parents[1].glob(".github/workflows/*"), *Path(scratch).glob("*/.github/*/*.yml")]
        checkers = (["actionlint"], ["zizmor", "--offline", "--quiet", "--persona=pedantic"])
        failed = [checker[0] for checker in checkers if subprocess.run([*checker, *workflows]).returncode]
    print(f"{len(workflows)} workflows: {' and '.join(failed) + ' failed' if failed else 'passed'}.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
