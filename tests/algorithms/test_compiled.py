"""Every algorithm's compiled and captured forms do what its eager form does."""

import pytest
from torch.testing import assert_close

from rlrun.native import compiler
from rlrun.nn import adam, estimators
from tests.support.training import LEARNERS, OFFLINE, VARIANTS, cache_keys, interrupt, outcome, small, train, trainer

NORMALISED = ("env.normalize_observations=true", "env.normalize_rewards=true")


def keys(*overrides):
    return cache_keys(trainer(small(*overrides)))


def assert_same_training(fast, eager):
    collects = hasattr(eager, "collector")
    for _ in range(8 if collects else 12):
        fast.step()
        eager.step()
    assert eager.learner.updates >= 12
    if collects:
        assert_close(fast.collector.rollout.to_dict(), eager.collector.rollout.to_dict(), atol=1e-4, rtol=1e-4)
    assert_close(fast.tensors(), eager.tensors(), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("case", [*LEARNERS, *VARIANTS, "ppo env=hopper"])
def test_compiled_training_matches_eager_and_resumes_exactly(case, caplog, compiler):
    overrides = small(*case.split(), *NORMALISED, "compile=true")
    whole = train(overrides, "whole")
    assert whole.manifest().config["compile"] is True

    caplog.set_level("INFO", "rlrun")
    caplog.clear()
    interrupt(overrides, 100)
    assert outcome(train([*overrides, "compile=auto"])) == outcome(whole)

    fast, eager = (trainer([*overrides, "seed=5", "algo.lr=0.004", "algo.gamma=0.8"]) for _ in range(2))
    fast.accelerate()
    assert_same_training(fast, eager)
    assert "Compiling" not in caplog.text


@pytest.mark.parametrize("algo", LEARNERS)
def test_one_compile_serves_all_seeds_rates_and_budgets(algo):
    budget = f"train.{'updates' if algo in OFFLINE else 'frames'}=999999"
    assert keys(algo) == keys(algo, "seed=3", "algo.lr=0.5", "algo.gamma=0.1", budget)


def test_an_edit_to_anything_that_an_update_calls_changes_its_key(monkeypatch):
    seen = [keys("dqn")[0], keys("dqn", "algo.batch_size=8")[0], keys("dqn", "algo.target_every=6")[0]]
    monkeypatch.setattr(adam, "BETAS", (0.9, 0.9990001))
    seen.append(keys("dqn")[0])

    def lost_bootstrap(reward, next_value, terminated, gamma):
        return reward + gamma * next_value

    monkeypatch.setattr(estimators.td_target, "__code__", lost_bootstrap.__code__)
    seen.append(keys("dqn")[0])
    monkeypatch.setattr(compiler, "compiler_version", lambda: "another")
    seen.append(keys("dqn")[0])
    monkeypatch.setattr(compiler, "cpu_info", lambda: {"flags": "other"})
    seen.append(keys("dqn")[0])
    assert len(set(seen)) == len(seen)
