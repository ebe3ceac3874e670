import math
import random
from statistics import mean

import pytest

from darwin_memo.tick.episodes import Episode
from darwin_memo.tick.propose import find_regressions
from darwin_memo.tick.replay import Limiters, beta_at, draw


def tasks(count, score, kind="clean", **fields):
    return [Episode(id=f"{kind}{score}-{n}", kind=kind, score=score, **fields) for n in range(count)]


def disasters():
    """1,000 ordinary episodes and 612 catastrophes."""
    chance = random.Random(0)
    ordinary = [Episode(id=f"o{n}", kind="clean", score=chance.gauss(0, 0.02)) for n in range(1000)]
    return ordinary + tasks(612, -math.tanh(5), "regression")


def regressions(batch):
    return sum(each.kind == "regression" for each in batch.episodes)


def test_catastrophes_take_at_most_a_quarter_of_the_batch_and_without_the_cap_nearly_all():
    episodes = disasters()
    ours = [draw(episodes, 200, Limiters(), seed) for seed in range(20)]
    assert {(len({each.id for each in batch.episodes}), regressions(batch), batch.sharp) for batch in ours} <= {
        (200, count, 0.25) for count in range(40, 51)
    }
    assert mean(regressions(draw(episodes, 200, Limiters(cap=1), seed)) for seed in range(20)) > 170


@pytest.mark.parametrize("cap", [0.05, 0.1, 0.25, 0.4, 0.5])
@pytest.mark.parametrize("calm", [4, 30, 1000])
def test_the_cap_holds_even_where_that_makes_the_batch_smaller(cap, calm):
    batch = draw(tasks(calm, 0) + tasks(calm - 1, -1, "regression"), 200, Limiters(cap=cap), 1)
    assert regressions(batch) <= cap * len(batch.episodes)


def test_the_floor_gives_unsurprising_episodes_a_chance():
    episodes = tasks(50, 0) + tasks(3, -1, "regression")
    assert len(draw(episodes, 20, Limiters(), 1).episodes) == 20
    assert [each.kind for each in draw(episodes, 20, Limiters(floor=0, cap=1), 1).episodes] == ["regression"] * 3


def test_decay_turns_replay_toward_what_it_has_not_seen():
    episodes = tasks(600, 0) + tasks(100, -1, "regression", replays=20) + tasks(100, -1.0, "regression")

    def worn(limiters):
        return mean(draw(episodes, 100, limiters, seed).over_replayed for seed in range(30))

    assert worn(Limiters()) < 0.05 < 0.1 < worn(Limiters(decay=1))


def test_importance_weights_recover_the_true_rate_of_regressions():
    episodes = tasks(950, 0) + tasks(50, -1, "regression")

    def rate(beta):
        batch = draw(episodes, 100, Limiters(beta=beta), 3)
        weighed = zip(batch.episodes, batch.weights, strict=True)
        return sum(weight for each, weight in weighed if each.score) / sum(batch.weights)

    assert rate(0) == 0.25
    assert rate(1) == pytest.approx(0.05)
    assert rate(1) < rate(beta_at(1)) < rate(0)
    assert (beta_at(1), beta_at(101), beta_at(999)) == (0.4, 1, 1)


def test_weights_keep_a_busy_file_from_being_blamed_for_being_drawn_often():
    busy = {"changed": ("app.py",)}
    episodes = tasks(500, 0, **busy) + tasks(500, 0.0, changed=("other.py",))
    episodes += tasks(30, -1, "regression", broke=("tests/test_app.py::test_a",), **busy)

    def proposals(beta):
        batch = draw(episodes, 100, Limiters(beta=beta), 1)
        return list(find_regressions(episodes, list(zip(batch.episodes, batch.weights, strict=True)), 3, ()))

    assert [each.paths for each in proposals(0)] == [("app.py",)]
    assert proposals(1) == []


def test_the_rest_is_drawn_evenly_across_kinds_and_a_seed_repeats_it():
    notes = [Episode(id=f"n{n}", kind="note", text="x") for n in range(40)]
    episodes = tasks(1000, 0) + notes
    batch = draw(episodes, 60, Limiters(), 7)
    assert (sum(each.kind == "note" for each in batch.episodes), batch.diversity) == (30, pytest.approx(1))
    assert batch == draw(episodes, 60, Limiters(), 7) != draw(episodes, 60, Limiters(), 8)
