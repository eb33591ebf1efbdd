"""What the algorithms that copy a dataset's actions share: how a network's output becomes an action, and its error."""

from torch import Tensor

from rlrun.envs.spaces import Actions, DiscreteActions
from rlrun.nn.distributions import Categorical


def chosen_action(actions: Actions, output: Tensor) -> Tensor:
    if isinstance(actions, DiscreteActions):
        return output.argmax(-1)
    return output.tanh() if actions.bounded else output


def imitation_losses(actions: Actions, output: Tensor, taken: Tensor) -> Tensor:
    """For each row: the cross-entropy, or the squared error's mean over the action's dimensions."""
    if isinstance(actions, DiscreteActions):
        return -Categorical(output).log_prob(taken)
    return (chosen_action(actions, output) - taken).square().mean(-1)
