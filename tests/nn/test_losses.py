import torch
from tensordict import TensorDict
from torch.nn import functional
from torch.testing import assert_close

from rlrun.nn.losses import huber_loss, quantile_huber_loss, standardize, weighted_mean


def assert_same_value_and_gradient(ours, theirs, leaf):
    assert_close(ours, theirs)
    assert_close(*(torch.autograd.grad(each.sum(), leaf) for each in (ours, theirs)))


def test_the_weighted_mean_is_over_the_last_axis_and_plain_without_weights():
    losses = torch.tensor([[1.0, 3.0], [2.0, 6.0]])
    assert weighted_mean(TensorDict(batch_size=[2]), losses).tolist() == [2, 4]
    assert weighted_mean(TensorDict(weight=torch.tensor([1.0, 0.5]), batch_size=[2]), losses).tolist() == [1.25, 2.5]


def test_standardizing_leaves_a_single_row_and_survives_equal_rows():
    assert standardize(torch.tensor([1.0, 3.0, 5.0])).tolist() == [-1, 0, 1]
    assert standardize(torch.tensor([7.0])).tolist() == [7]
    assert standardize(torch.tensor([7.0, 7.0])).tolist() == [0, 0]


def test_hubers_loss_is_torchs():
    error = torch.linspace(-3, 3, 13, requires_grad=True)
    theirs = functional.huber_loss(error, torch.zeros(13), reduction="none", delta=1.5)
    assert_same_value_and_gradient(huber_loss(error, torch.tensor(1.5)), theirs, error)


def test_the_quantile_loss_is_the_papers_for_each_pair():
    torch.manual_seed(0)
    quantiles, targets = torch.randn(2, 4, 5, requires_grad=True), 2 * torch.randn(3, 5)

    def pair(critic, index, target):
        error, level = target - quantiles[critic, index], (2 * index + 1) / 8
        return (level - (error < 0).float()).abs() * functional.huber_loss(error, torch.zeros(5), reduction="none")

    theirs = torch.stack(
        [pair(critic, index, target) for critic in range(2) for index in range(4) for target in targets]
    )
    assert_same_value_and_gradient(quantile_huber_loss(quantiles, targets), theirs.view(2, 4, 3, 5), quantiles)
