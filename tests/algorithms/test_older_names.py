"""An algorithm that was written with the first release's spellings still works."""

import pytest
import torch
from torch.testing import assert_close

import rlrun
from rlrun.algorithms.bc import BC
from rlrun.algorithms.dt import DecisionTransformer
from rlrun.algorithms.sac import SAC
from tests.support.training import small, trainer


class OlderCloning(rlrun.Algorithm):
    Settings = BC.Settings

    def __init__(self, values, task):
        super().__init__(values=values, task=task)
        self.actor = rlrun.Network(task.observations.shape, values.hidden, task.actions.size)
        self.optimizer = rlrun.Adam(self.actor.parameters())
        self.best = torch.nn.Buffer(torch.zeros(()))

    def study(self, returns):
        self.best.fill_(returns.max())

    act, update = BC.act, BC.update


class OlderTransformer(DecisionTransformer):
    def study(self, returns):
        super().study(returns=2 * returns)


class NewerCloning(BC):
    def set_dataset_returns(self, returns):
        self.best = torch.nn.Buffer(returns.max())


class OlderSAC(SAC):
    def __init__(self, values, task):
        super().__init__(values=values, task=task)


def built(algo, cls):
    return trainer(small(algo, f"algo._target_={cls.__module__}.{cls.__name__}")).agent.algorithm


def test_a_subclass_gets_the_datasets_returns_under_either_name():
    best = built("dt", DecisionTransformer).best_return
    assert best != 0 and built("dt", OlderTransformer).best_return == 2 * best
    assert built("bc", OlderCloning).best == built("bc", NewerCloning).best == best


def test_a_built_in_algorithm_takes_its_settings_as_values():
    older, newer = built("sac", OlderSAC), built("sac", SAC)
    assert older.settings == newer.settings
    assert_close(older.state_dict(), newer.state_dict(), rtol=0, atol=0)


def test_copies_is_ensemble_size():
    def weights(**options):
        torch.manual_seed(0)
        return rlrun.Network((3,), [4], 1, **options).state_dict()

    assert_close(weights(copies=5), weights(ensemble_size=5), rtol=0, atol=0)
    assert weights(copies=5)["mlp.weight0"].shape == (5, 3, 4)


@pytest.mark.parametrize(("name", "keyword"), [("follow", "share"), ("polyak_update", "tau")])
def test_follow_is_polyak_update(name, keyword):
    target, online = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
    expected = 0.75 * target.weight + 0.25 * online.weight
    getattr(rlrun, name)(target=target, online=online, **{keyword: 0.25})
    assert_close(target.weight, expected)
