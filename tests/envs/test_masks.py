import numpy as np
import pytest

from rlrun.envs.masks import as_mask, legal_actions
from rlrun.errors import UsageError
from tests.support.training import batched, toy


@pytest.mark.parametrize(
    ("value", "counts", "legal"),
    [
        ([0, 1, 1], [3], [1, 2]),
        (np.array([[1.0, 0.0]]), [2], [0]),
        ([0, 1, 1, 0, 1], [2, 3], [3, 5]),
        ((np.array([0, 1]), np.array([1, 0, 1])), [2, 3], [3, 5]),
        ([1, 0, 0, 0, 1, 0], [2, 3], [0, 4]),
    ],
)
def test_a_mask_is_read_for_each_option_or_for_each_combination(value, counts, legal):
    assert as_mask(value, counts).nonzero()[0].tolist() == legal


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ([0, 0, 0], "allows no action"),
        (None, "not since"),
        ([1, 1], "has 2 flags, and should have 3"),
        ([0, 1, 2], "mask is"),
        ([0, -np.inf, 0], "mask is"),
        ("all", "mask is"),
    ],
)
def test_a_mask_that_would_be_misread_is_refused(value, cause):
    with pytest.raises(UsageError, match=cause):
        as_mask(value, [3])


def test_random_actions_are_spread_evenly_over_the_legal_ones():
    mask = np.tile([False, True, False, True, True, False], (300, 1))
    assert np.bincount(legal_actions(mask, (np.arange(300) + 0.5) / 300)).tolist() == [0, 100, 0, 100, 100]


@pytest.mark.parametrize("source", ["info", "observation", "method"])
def test_each_source_gives_the_same_masks(source):
    with batched(toy("Doors", source=source)) as env, batched(toy("Doors")) as usual:
        own, expected = (it.rollout(9, lambda step: step["action_mask"].byte().argmax(-1)) for it in (env, usual))
    assert (own["action_mask"] == expected["action_mask"]).all() and not own["action_mask"].all()
    assert (own["next", "action_mask"][:6] == own["action_mask"][1:7]).all()


def test_a_mask_can_be_ignored_or_insisted_on_and_one_that_reset_lacks_is_pointed_out():
    with batched([*toy("Doors"), "env.action_mask=false"]) as env:
        assert "action_mask" not in env.transition
    with pytest.raises(UsageError, match="gives no mask"):
        batched(["env.action_mask=true"])
    with batched(toy("Doors", source="step", strict=False)) as env:
        env.step()
        assert "`reset` does not" in env.simulator.doubts()[0]
