import json

import pytest

from tools.benchmark_retrieval import measure
from tools.retrieval_sets import sets_in

pytestmark = pytest.mark.slow


def test_the_benchmark_prints_the_plain_baselines_beside_ours(tmp_path, monkeypatch, capsys, model_folder):
    monkeypatch.setattr("tools.benchmark_retrieval.MODEL", model_folder)
    monkeypatch.setenv("DARWIN_MEMO_MODEL", "none")
    (tmp_path / "mail_bugs.csv").write_text(
        "Issue id,Summary,Description\n1,Printing crashes,\n2,Attachments vanish,On forwarding\n"
        "3,Forwarded mail loses its attachments,\n"
    )
    (tmp_path / "mail_bugs-combined.csv").write_text("Issue id,Duplicate id\n3,2\n")
    (data,) = sets_in(tmp_path)
    measure(data, with_peer=False)
    rows = [line.split(" | ")[:2] for line in capsys.readouterr().out.splitlines() if line.startswith(("| p", "| o"))]
    names = "plain FTS5", "plain cosine", "plain hybrid", "ours", "ours, words only"
    assert rows == [[f"| {name}", "1"] for name in names]


def test_a_folder_without_a_set_is_refused(tmp_path):
    (tmp_path / "lessons.json").write_text(json.dumps([]))
    with pytest.raises(SystemExit, match="no set in"):
        sets_in(tmp_path)
