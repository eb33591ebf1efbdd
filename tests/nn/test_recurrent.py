import pytest
import torch
from tensordict import TensorDict
from torch.testing import assert_close

from rlrun.nn.recurrent import RNN


def sequences(rnn, steps, width):
    """The second one has an episode that ends with its third row."""
    torch.manual_seed(0)
    after = {"observation": torch.randn(steps, width, 3), "terminated": torch.zeros(steps, width, dtype=torch.bool)}
    after["truncated"] = after["terminated"].clone()
    after["truncated"][2, 1] = True
    columns = {"observation": torch.randn(steps, width, 3), "state": torch.randn(steps, width, *rnn.state_shape)}
    columns["observation"].requires_grad_()
    return TensorDict(columns | {"next": after}, [steps, width])


@pytest.mark.parametrize(("kind", "cls"), [("gru", torch.nn.GRU), ("lstm", torch.nn.LSTM)])
def test_features_and_gradients_are_those_of_torch_and_start_afresh_after_an_episodes_end(kind, cls):
    rnn, theirs = RNN((3,), kind, 4, steps=6, burn_in=0), cls(3, 4)
    rnn.bias.detach().normal_()
    own = [rnn.input_weight.T, rnn.hidden_weight.T, rnn.bias, rnn.bias * 0]
    theirs.load_state_dict(dict(zip(theirs.state_dict(), own, strict=True)))
    rows = sequences(rnn, 6, 2)
    seen, first = rows["observation"], rows["state"][:1]
    expected = theirs(seen, first.chunk(2, -1) if kind == "lstm" else first)[0]
    expected = torch.stack([expected[:, 0], torch.cat([expected[:3, 1], theirs(seen[3:, 1])[0]])], 1)
    found = rnn(rows.reshape(-1)).view(6, 2, -1)[..., 3:]
    assert_close(found, expected)
    ours, right = (
        torch.autograd.grad(found.sum(), rnn.hidden_weight),
        torch.autograd.grad(expected.sum(), theirs.weight_hh_l0),
    )
    assert_close(ours[0].T, right[0])


def test_no_gradient_reaches_the_burn_in_which_still_shapes_the_state():
    rnn = RNN((3,), "gru", 4, steps=4, burn_in=2)
    rows = sequences(rnn, 6, 2)
    seen = rnn.transitions(rows.reshape(-1))
    assert_close(seen["observation"], rnn(rows.reshape(-1))[4:])
    (gradient,) = torch.autograd.grad(seen["observation"][:, 3:].sum(), rows["observation"])
    assert gradient.abs().sum((1, 2)).bool().tolist() == [False] * 2 + [True] * 4
