import copy

import pytest
import torch
from torch import distributions
from torch.testing import assert_close

from rlrun.nn.adam import Adam
from rlrun.nn.distributions import Categorical, Gaussian, squashed_sample
from rlrun.nn.networks import MLP, polyak_update, target_of
from rlrun.nn.normalizers import ObservationNormalizer, RewardNormalizer


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("max_norm", [None, 0.1])
def test_adam_takes_torchs_steps(max_norm):
    ours = MLP(3, [5], 2)
    theirs = copy.deepcopy(ours)
    adam, reference = Adam(ours.parameters(), eps=1e-3), torch.optim.Adam(theirs.parameters(), 0.01, eps=1e-3)
    for x in torch.randn(30, 8, 3):
        adam.step(ours(x).square().mean(), torch.tensor(0.01), max_norm and torch.tensor(max_norm))
        reference.zero_grad()
        theirs(x).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), max_norm or 1e9)
        reference.step()
    assert_close(ours.state_dict(), theirs.state_dict())


def test_distributions_match_torchs():
    mean, log_std, noise = torch.randn(3, 50, 4) / 2
    normal = distributions.Normal(mean, log_std.exp())
    assert_close(Gaussian(mean, log_std).log_prob(noise), normal.log_prob(noise).sum(-1))
    assert_close(Gaussian(mean, log_std).entropy(), normal.entropy().sum(-1))

    action, log_prob = squashed_sample(mean, log_std, noise)
    squashed = distributions.TransformedDistribution(normal, distributions.TanhTransform())
    assert_close(log_prob, squashed.log_prob(action).sum(-1), atol=1e-3, rtol=0)
    assert squashed_sample(mean + 100, log_std, noise)[1].isfinite().all()

    index, categorical = torch.randint(4, (50,)), distributions.Categorical(logits=mean)
    assert_close(Categorical(mean).log_prob(index), categorical.log_prob(index))
    assert_close(Categorical(mean).entropy(), categorical.entropy())


def test_gumbel_noise_samples_the_categorical():
    probabilities = torch.tensor([0.1, 0.2, 0.7])
    samples = Categorical(probabilities.log()).sample(distributions.Gumbel(0, 1).sample((20_000, 3)))
    assert_close(samples.bincount() / 20_000, probabilities, atol=0.015, rtol=0)


def test_an_ensembles_networks_are_separate_and_a_target_moves_by_tau():
    pair, x = MLP(3, [4], 1, ensemble_size=2), torch.randn(5, 3)
    target, before = target_of(pair), pair(x)
    with torch.no_grad():
        pair.weight1[1] += 1
    assert torch.equal(pair(x)[0], before[0]) and not torch.equal(pair(x)[1], before[1])
    polyak_update(target, pair, torch.tensor(0.0))
    assert torch.equal(target(x), before)
    polyak_update(target, pair, torch.tensor(1.0))
    assert torch.equal(target(x), pair(x))


def test_observations_are_normalised_by_all_that_was_seen():
    normalizer, rows = ObservationNormalizer(3), torch.randn(600, 3) * 5 + torch.arange(600)[:, None] / 50
    for chunk in rows.split([1, 199, 400]):
        normalizer.observe(chunk)
    assert_close(normalizer(rows), (rows - rows.mean(0)) / rows.std(0, correction=0), atol=1e-4, rtol=0)


def test_rewards_are_scaled_by_the_std_of_their_running_sums():
    reward, done = torch.randn(90, 2) + 1, torch.rand(90, 2) < 0.1
    running, sums = torch.zeros(2), []
    for r, d in zip(reward, done, strict=True):
        sums.append(running := 0.9 * running + r)
        running = running * ~d
    normalizer = RewardNormalizer(2, 0.9)
    for chunk in zip(reward.split([1, 29, 60]), done.split([1, 29, 60]), strict=True):
        normalizer.observe(*chunk)
    assert_close(normalizer(reward), reward / torch.stack(sums).std(correction=0))
