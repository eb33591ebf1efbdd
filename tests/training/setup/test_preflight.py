import re
from pathlib import Path

import pytest

from rlrun.errors import UsageError
from rlrun.training.setup.preflight import preflight
from tests.support.training import toy, train


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["algo=ppo", "+algo.lrr=9"], "Unknown key 'algo.lrr'. Did you mean 'algo.lr'?"),
        (["algo=ppo", "algo.gamma=1.5"], "algo.gamma=1.5: should be less than or equal to 1"),
        (["algo=ppo", "algo.lr=fast"], "algo.lr='fast': should be a valid number"),
        (["algo=ppo", "algo.hidden=[64,0]"], "algo.hidden=0: should be greater than 0"),
        (["algo=ppo", "algo.batch_size=99999"], "more than a rollout's"),
        (["algo=dqn", "algo.buffer_size=1e15"], "keep it on disk (algo.storage=memmap"),
        (["algo=dqn", "env=pendulum"], "dqn needs discrete actions, and those of Pendulum-v1 are bounded continuous"),
        (["algo=sac", "env=cartpole"], "sac needs bounded continuous actions"),
        (["algo=sac", *toy("Counter", actions="unbounded")], "are unbounded continuous"),
        (toy("Counter", length="inf"), "env.kwargs holds inf or nan"),
        (["algo._target_=json.loads"], "is not a subclass"),
        (["device=cuda:99"], "device=cuda:99"),
    ],
)
def test_a_bad_config_is_refused_before_a_folder_exists(overrides, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        train(overrides)
    assert not list(Path().iterdir())
    assert message in preflight([{"overrides": overrides}], [])[0]["error"]


def test_preflight_measures_a_random_policy():
    (answer,) = preflight([{"overrides": ["algo=dqn"], "random": True}], [])
    assert (answer["error"], answer["case"]) == (None, "dqn_cartpole")
    assert 15 < answer["random"] < 30
