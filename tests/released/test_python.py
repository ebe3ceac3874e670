"""The Python API of the manual. Other tests use it throughout."""

import msgspec
import pytest

from darwin_memo import MemoError, Memory
from tests.repo import Repo

NAMED = """open init upgrade connect disconnect index doctor add import_files edit try_cues query search list why review
    look_alikes stats export render history check tickets bind applied abandon evaluate settle settle_ci trial report
    what_if pin unpin confirm refute remove restore approve reject decide resolve undo forget tick""".split()


def test_memory_has_every_action_of_the_manual():
    assert [name for name in NAMED if not hasattr(Memory, name)] == []


def test_a_result_is_read_only_and_has_the_fields_of_the_command(repo):
    repo.memory.pin(repo.lesson)
    assert not repo.memory.unpin(repo.lesson).pinned
    lesson = repo.memory.why(repo.lesson)
    assert msgspec.json.decode(msgspec.json.encode(lesson)) == repo.json("why", repo.lesson)
    with pytest.raises(AttributeError):
        lesson.energy = 5


def test_a_refusal_raises_and_a_notice_goes_to_the_caller(tmp_path):
    repo, notices = Repo.bare_project(tmp_path / "shop"), []
    with pytest.raises(MemoError, match="init"):
        Memory.open(repo.path)
    assert Memory.init(repo.path).path == repo.store
    repo.write({".darwin-memo/lessons/0123456789abcdef.json": "{"})
    assert Memory.open(str(repo.path / "shop"), notify=notices.append).list() == []
    assert "0123456789abcdef" in notices[0]
