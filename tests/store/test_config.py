import msgspec
import pytest
import yaml

from darwin_memo import MemoError
from darwin_memo.store.config import Config, parse_config
from tests.repo import Repo


def names(settings, prefix=""):
    nested = (names(value, f"{prefix}{key}.") for key, value in settings.items() if isinstance(value, dict))
    return {prefix + key for key in settings}.union(*nested)


def test_the_generated_file_shows_every_setting_at_its_default(tmp_path):
    repo = Repo.create(tmp_path / "shop")
    source = (repo.store / "config.yaml").read_text()
    config = parse_config(source, "config.yaml")
    assert names(yaml.safe_load(source)) == names(msgspec.to_builtins(Config()))
    evaluation = msgspec.structs.replace(config.evaluation, paths=())
    assert msgspec.structs.replace(config, repository=None, default_branch=None, evaluation=evaluation) == Config()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("economy: {cap: lots}", r"economy.cap \(it is 'lots'\): expected a number, got text"),
        ("economy: {cap: .nan}", "economy.cap"),
        ("economy: {cap: .inf}", "economy.cap"),
        ("economy: {cap: 0.5}", r"start \(1\) may not exceed cap"),
        ("economy: {lifetimes: {fact: 0}}", "economy.lifetimes.fact.*>= 1"),
        ("evaluation: {paths: tests}", "evaluation.paths.*a list"),
        ("evaluation: {paths: [../x]}", "relative path inside the project"),
        ("a: [\n", "line 2, is not valid YAML"),
        ("lock_timeout: 1\nlock_timeout: 2", "line 2.*set twice"),
        ("- a", "name: value"),
        ("format: 7", "Upgrade"),
    ],
)
def test_a_bad_setting_is_named(source, message):
    with pytest.raises(MemoError, match=message):
        parse_config(source, "config.yaml")


def test_an_empty_file_or_section_means_the_defaults():
    assert parse_config("", "") == parse_config("economy:\n# nothing\n", "") == Config()
