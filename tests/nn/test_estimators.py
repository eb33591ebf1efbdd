"""Each estimator against a plain loop forwards from every step, and against TorchRL's."""

import math
from typing import NamedTuple

import pytest
import torch
from hypothesis import given, strategies as st
from torch.testing import assert_close

from rlrun.nn import estimators

RATES = st.floats(0, 1)


class Steps(NamedTuple):
    reward: torch.Tensor
    value: torch.Tensor
    next_value: torch.Tensor
    terminated: torch.Tensor
    truncated: torch.Tensor
    log_ratio: torch.Tensor

    @property
    def returns(self):
        """The arguments of the estimators of returns."""
        return self.reward, self.next_value, self.terminated, self.truncated


def random_steps(length, seed, batch=(2,)):
    torch.manual_seed(seed)
    reward, value, next_value, log_ratio = torch.randn(4, length, *batch, dtype=torch.float64)
    terminated, truncated = torch.rand(2, length, *batch) < 0.15
    next_value[:-1] = torch.where((terminated | truncated)[:-1], next_value[:-1], value[1:])
    return Steps(reward, value, next_value, terminated, truncated, log_ratio)


STEPS = st.builds(random_steps, st.integers(1, 20), st.integers(0, 999))


def looped(steps, estimate):
    """`estimate(rest)` for every step, where `rest` are the steps from it to the end of its episode, as floats."""
    result = torch.zeros_like(steps.reward)
    for env in range(2):
        rows = [Steps(*row) for row in zip(*(column[:, env].tolist() for column in steps), strict=True)]
        for t in range(len(rows)):
            end = next((k for k in range(t, len(rows)) if rows[k].terminated or rows[k].truncated), len(rows) - 1)
            result[t, env] = estimate(rows[t : end + 1])
    return result


def n_step_return(rest, gamma, n):
    used = rest[:n]
    after = 0 if used[-1].terminated else gamma ** len(used) * used[-1].next_value
    return sum(gamma**k * step.reward for k, step in enumerate(used)) + after


def lambda_return(rest, gamma, lam):
    shorter = sum((1 - lam) * lam ** (n - 1) * n_step_return(rest, gamma, n) for n in range(1, len(rest)))
    return shorter + lam ** (len(rest) - 1) * n_step_return(rest, gamma, len(rest))


@given(STEPS, RATES, st.integers(1, 25))
def test_n_step_td0_and_td1(steps, gamma, n):
    def expected(n):
        return looped(steps, lambda rest: n_step_return(rest, gamma, n))

    assert_close(estimators.n_step(*steps.returns, gamma, n), expected(n))
    assert_close(estimators.td_target(*steps.returns[:3], gamma), expected(1))
    assert_close(estimators.td1(*steps.returns, gamma), expected(99))

    total, discount, last = estimators.n_step_window(steps.reward[:n], (steps.terminated | steps.truncated)[:n], gamma)
    at_last = (column.gather(0, last[None])[0] for column in (steps.next_value, steps.terminated))
    assert_close(estimators.td_target(total, *at_last, discount), expected(n)[0])


@given(STEPS, RATES, RATES)
def test_td_lambda_and_gae(steps, gamma, lam):
    expected = looped(steps, lambda rest: lambda_return(rest, gamma, lam))
    assert_close(estimators.td_lambda(*steps.returns, gamma, lam), expected)
    assert_close(estimators.gae(*steps[:5], gamma, lam), expected - steps.value)


@given(STEPS, RATES, st.floats(0.5, 2), st.floats(0.5, 2))
def test_vtrace(steps, gamma, max_rho, max_c):
    def target(rest):  # equation 1
        total, trace = rest[0].value, 1.0
        for step in rest:
            total += trace * min(max_rho, math.exp(step.log_ratio)) * (n_step_return([step], gamma, 1) - step.value)
            trace *= gamma * min(max_c, math.exp(step.log_ratio))
        return total

    def advantage(rest):
        first = rest[0]._replace(next_value=target(rest[1:])) if len(rest) > 1 else rest[0]
        return min(max_rho, math.exp(first.log_ratio)) * (n_step_return([first], gamma, 1) - first.value)

    assert_close(estimators.vtrace(*steps, gamma, max_rho, max_c), (looped(steps, target), looped(steps, advantage)))


@pytest.mark.parametrize("batch", [(), (2, 3)])
def test_any_batch_axes_follow_time(batch):
    steps = random_steps(9, 0, batch)
    flat = Steps(*(column.reshape(9, -1) for column in steps))
    assert_close(estimators.vtrace(*steps, 0.9)[1].reshape(9, -1), estimators.vtrace(*flat, 0.9)[1])
    assert_close(estimators.n_step(*steps.returns, 0.9, 3).reshape(9, -1), estimators.n_step(*flat.returns, 0.9, 3))


def test_successor_values_are_those_of_the_true_successor():
    observation = torch.tensor([0.0, 1, 2, 0, 1])
    successor, done = observation + 1, observation == 2
    assert_close(estimators.successor_values(torch.exp, observation.exp(), successor, done), successor.exp())


@pytest.mark.filterwarnings("ignore")
def test_estimators_match_torchrls():
    from torchrl.objectives.value import functional

    def theirs(column):
        return column.T[..., None]

    steps = random_steps(60, 0, (4,))
    reward, value, next_value, terminated, truncated, log_ratio = map(theirs, steps)
    shared = {
        "next_state_value": next_value,
        "reward": reward,
        "terminated": terminated,
        "done": terminated | truncated,
    }
    pairs = [
        (estimators.td_target(*steps.returns[:3], 0.9), functional.td0_return_estimate(0.9, **shared)),
        (estimators.td1(*steps.returns, 0.9), functional.td1_return_estimate(0.9, **shared)),
        (estimators.td_lambda(*steps.returns, 0.9, 0.7), functional.td_lambda_return_estimate(0.9, 0.7, **shared)),
        (estimators.gae(*steps[:5], 0.9, 0.7), functional.generalized_advantage_estimate(0.9, 0.7, value, **shared)[0]),
    ]
    advantage, target = functional.vtrace_advantage_estimate(0.9, log_ratio, 0 * log_ratio, value, **shared)
    own_target, own_advantage = estimators.vtrace(*steps, 0.9)
    for found, expected in [*pairs, (own_target, target), (own_advantage, advantage)]:
        assert_close(theirs(found), expected, atol=1e-6, rtol=1e-6)
