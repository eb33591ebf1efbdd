"""`algo.fixed_alpha` takes the place of the learned temperature."""

import re

import pytest
from torch.testing import assert_close

import rlrun
from rlrun.algorithms.loading import checked_settings
from rlrun.config.compose import load_config
from rlrun.errors import UsageError
from tests.support.oracle import batch_for, ours
from tests.support.training import ALGORITHMS, cache_keys, interrupt, outcome, small, train, trainer

WITH_TEMPERATURE = ["cql", "crossq", "discrete_sac", "redq", "masac", "sac", "tqc"]
ALL_WITH_TEMPERATURE = sorted([*WITH_TEMPERATURE, "isac", "odt"])


def alpha_after_training(run):
    while run.learner.updates < 4:
        run.step()
    return run.learner.take_metrics()["algo/alpha"]


def test_the_shipped_configs_leave_the_key_out():
    """A user's algorithm may build on one of them with its own settings class, which would refuse a new key."""
    configs = {algo: load_config([f"algo={algo}"]).algo for algo in ALGORITHMS}
    assert [algo for algo, config in configs.items() if "initial_alpha" in config] == ALL_WITH_TEMPERATURE
    assert [algo for algo, config in configs.items() if "fixed_alpha" in config] == []


@pytest.mark.parametrize("algo", WITH_TEMPERATURE)
def test_the_losses_are_those_of_a_learned_temperature_with_the_same_value(algo):
    def metrics(*overrides):
        algorithm = ours(algo, *overrides, discrete=algo == "discrete_sac")
        batch = batch_for(algorithm)
        return algorithm.update(batch) | (algorithm.delayed_update(batch) if algorithm.delay else {})

    fixed, learned = metrics("algo.fixed_alpha=0.3", "algo.initial_alpha=5"), metrics("algo.initial_alpha=0.3")
    assert fixed.pop("loss/alpha") == 0 != learned.pop("loss/alpha")
    assert_close(fixed, learned)


@pytest.mark.parametrize("algo", ALL_WITH_TEMPERATURE)
def test_training_leaves_it_as_it_is(algo):
    assert alpha_after_training(trainer(small(algo, "algo.fixed_alpha=0.25"))) == 0.25


def test_it_is_not_baked_into_compiled_code():
    own, others = (cache_keys(trainer(small("sac", f"algo.fixed_alpha={alpha}"))) for alpha in (0.25, 0))
    assert own == others


def test_a_run_logs_it_throughout_resumes_exactly_and_gives_its_policy():
    overrides = small("sac", "algo.fixed_alpha=0.25", "train.frames=192")
    whole = train(overrides, "whole")
    assert set(rlrun.load_metrics(whole.path)["algo/alpha"]) == {0.25}
    assert "target_entropy" not in whole.manifest().derived and not whole.manifest().inexact_reasons
    assert rlrun.load_run(whole.path).evaluate() == whole.result().score

    interrupt(overrides, 96)
    with pytest.raises(UsageError, match=r"algo\.fixed_alpha: 0\.25 -> 0\.5"):
        train([*overrides, "algo.fixed_alpha=0.5"])
    assert outcome(train(overrides)) == outcome(whole)


def test_a_run_stored_without_the_key_takes_null_as_no_change():
    overrides = small("sac", "train.frames=192")
    assert "fixed_alpha" not in interrupt(overrides, 96).manifest().config["algo"]
    with pytest.raises(UsageError, match=r"algo\.fixed_alpha: absent -> 0\.2"):
        train([*overrides, "algo.fixed_alpha=0.2"])
    resumed = train([*overrides, "algo.fixed_alpha=null"])
    assert outcome(resumed) == outcome(train(overrides, "whole")) and not resumed.manifest().inexact_reasons


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("-0.1", "algo.fixed_alpha=-0.1: should be greater than or equal to 0."),
        ("true", "algo.fixed_alpha=True: should be a number."),
        ("auto", "algo.fixed_alpha='auto': should be a valid number"),
        ("nan", "algo.fixed_alpha=nan: should be a finite number."),
        ("inf", "algo.fixed_alpha=inf: should be a finite number."),
    ],
)
def test_a_bad_value_is_refused_by_name(value, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        checked_settings(load_config(["algo=sac", f"algo.fixed_alpha={value}"]))
