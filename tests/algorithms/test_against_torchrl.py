"""On the same weights, batch and noise, each update has TorchRL's losses and gradients.

Their networks are plain `nn.Linear` layers with our weights copied in. Ours learn at a rate of 0, and Adam's first
moment gives the gradient. Where a loss differs by a constant factor, the algorithm's file says so.
"""

import pytest
import torch
from torch import nn
from torchrl import objectives
from torchrl.data import Categorical
from torchrl.modules import IndependentNormal, ProbabilisticActor, QValueActor

from tests.support.oracle import (
    ALPHA,
    BOX,
    GAMMA,
    INPUTS,
    ROWS,
    SIZE,
    SOFT,
    Layers,
    assert_same,
    assert_same_gradient,
    batch_for,
    categorical,
    critics,
    evaluate,
    module,
    noise_sharer,
    ours,
    soft,
    squashed,
    their_batch,
    weights_of,
)

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def share_noise(monkeypatch):
    return noise_sharer(monkeypatch)


def assert_same_soft_update(algorithm, metrics, loss, losses, factor):
    assert_same(metrics, losses, q=("loss_qvalue", factor), policy=("loss_actor", 1), alpha=("loss_alpha", 1))
    assert_same_gradient(algorithm.critic_optimizer, factor * losses["loss_qvalue"], weights_of(loss, "qvalue_network"))
    actor = [*weights_of(loss, "actor_network"), loss.log_alpha]
    assert_same_gradient(algorithm.actor.optimizer, losses["loss_actor"] + losses["loss_alpha"], actor)


@pytest.mark.parametrize("double", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_dqn(double, weighted):
    dqn = ours("dqn", f"algo.double={double}", "algo.max_grad_norm=1e9", discrete=True)
    batch, spec = batch_for(dqn), Categorical(SIZE)
    online, target = (QValueActor(Layers(q.mlp), in_keys=["observation"], spec=spec) for q in (dqn.q, dqn.q_target))
    if weighted:  # TorchRL divides by the sum of the weights, and the paper by their number
        weight = torch.rand(ROWS)
        batch["weight"] = batch["priority_weight"] = weight / weight.mean()
    loss = objectives.DQNLoss(online, loss_function="smooth_l1", double_dqn=double, action_space=spec)
    losses = evaluate(loss, batch, value_network=target)
    assert_same(dqn.update(batch), losses, q=("loss", 1))
    assert_same_gradient(dqn.optimizer, losses["loss"], weights_of(loss, "value_network"))


def test_duelling_heads():
    from torchrl.modules.models.models import DuelingMlpDQNet

    dqn = ours("dqn", "algo.dueling=true", discrete=True)
    theirs, (*trunk, last) = DuelingMlpDQNet(SIZE), Layers(dqn.q.mlp)
    theirs.features = nn.Sequential(*trunk, last)
    del theirs.advantage, theirs.value
    theirs.advantage, theirs.value = (lambda output: output[:, :-1]), (lambda output: output[:, -1:])
    observation = torch.randn(ROWS, INPUTS)
    torch.testing.assert_close(dqn.values(dqn.q, observation), theirs(observation))


def test_discrete_sac():
    sac = soft("discrete_sac", "algo.target_entropy_share=0.6", discrete=True)
    batch = batch_for(sac)
    online, target = (critics(q, 2, "observation", "action_value") for q in (sac.critics, sac.critics_target))
    options = {"action_space": "categorical", "num_actions": SIZE, "target_entropy_weight": 0.6}
    loss = objectives.DiscreteSACLoss(categorical(sac.actor), online, loss_function="l2", alpha_init=ALPHA, **options)
    losses = evaluate(loss, batch, qvalue_network=target)
    assert_same(sac.update(batch), losses, q=("loss_qvalue", 0.5), policy=("loss_actor", 1), alpha=("loss_alpha", 1))
    total = 0.5 * losses["loss_qvalue"] + losses["loss_actor"] + losses["loss_alpha"]
    assert_same_gradient(sac.optimizer, total, [*weights_of(loss, "actor_network", "qvalue_network"), loss.log_alpha])


def test_ddpg():
    ddpg = ours("ddpg")
    batch = batch_for(ddpg)
    actor, old_actor = (module(net, "observation", "action", last=nn.Tanh()) for net in (ddpg.actor, ddpg.actor_target))
    critic, old = (module(net, "observation action", "state_action_value") for net in (ddpg.critic, ddpg.critic_target))
    loss = objectives.DDPGLoss(actor, critic, delay_actor=True)
    losses = evaluate(loss, batch, actor_network=old_actor, value_network=old)
    assert_same(ddpg.update(batch), losses, q=("loss_value", 1), policy=("loss_actor", 1))
    assert_same_gradient(ddpg.critic_optimizer, losses["loss_value"], weights_of(loss, "value_network"))
    assert_same_gradient(ddpg.actor_optimizer, losses["loss_actor"], weights_of(loss, "actor_network"))


def test_td3(share_noise):
    td3 = ours("td3", "algo.target_noise=0.7")
    batch = batch_for(td3)
    share_noise(batch["noise"])
    actor, old_actor = (module(net, "observation", "action", last=nn.Tanh()) for net in (td3.actor, td3.actor_target))
    loss = objectives.TD3Loss(actor, critics(td3.critics, 2), action_spec=BOX, policy_noise=0.7, loss_function="l2")
    losses = evaluate(loss, batch, actor_network=old_actor, qvalue_network=critics(td3.critics_target, 2))
    assert_same(td3.update(batch) | td3.delayed_update(batch), losses, q=("loss_qvalue", 1), policy=("loss_actor", 1))
    assert_same_gradient(td3.critic_optimizer, losses["loss_qvalue"], weights_of(loss, "qvalue_network"))
    assert_same_gradient(td3.actor_optimizer, losses["loss_actor"], weights_of(loss, "actor_network"))


def batch_with_one_noise(algorithm, share_noise):
    batch = batch_for(algorithm)
    noise = batch["noise"].view(ROWS, -1)
    noise[:, SIZE : 2 * SIZE] = noise[:, :SIZE]
    share_noise(noise[:, :SIZE])
    return batch


def test_sac(share_noise):
    sac = soft("sac")
    batch = batch_with_one_noise(sac, share_noise)
    loss = objectives.SACLoss(squashed(sac), critics(sac.critics, 2), **SOFT)
    losses = evaluate(loss, batch, qvalue_network=critics(sac.critics_target, 2))
    assert_same_soft_update(sac, sac.update(batch), loss, losses, 0.5)


def test_tqc(share_noise):
    tqc = soft("tqc", "algo.critics=3", "algo.quantiles=7")
    batch = batch_with_one_noise(tqc, share_noise)
    loss = objectives.TQCLoss(
        squashed(tqc), critics(tqc.critics, 3), num_qvalue_nets=3, alpha_init=ALPHA, action_spec=BOX
    )
    losses = evaluate(loss, batch, qvalue_network=critics(tqc.critics_target, 3))
    assert_same_soft_update(tqc, tqc.update(batch), loss, losses, 1 / 3)


def test_redq(share_noise, monkeypatch):
    redq = soft("redq", "algo.critics=6")
    batch = batch_with_one_noise(redq, share_noise)
    monkeypatch.setattr(torch, "randperm", lambda _: batch["noise"][0, -6:].argsort())
    loss = objectives.REDQLoss(squashed(redq), critics(redq.critics, 6), num_qvalue_nets=6, **SOFT)
    losses = evaluate(loss, batch, qvalue_network=critics(redq.critics_target, 6))
    metrics = redq.update(batch) | redq.delayed_update(batch)
    assert_same(metrics, losses, q=("loss_qvalue", 6), policy=("loss_actor", 1))
    assert_same_gradient(redq.critic_optimizer, 6 * losses["loss_qvalue"], weights_of(loss, "qvalue_network"))


@pytest.mark.parametrize("warmup", [0, 10])
def test_crossq(share_noise, warmup):
    crossq = soft("crossq", f"algo.renorm_warmup={warmup}")
    batch = batch_with_one_noise(crossq, share_noise)
    actor = squashed(crossq)
    loss = objectives.CrossQLoss(actor, critics(crossq.critics, 2), deactivate_vmap=True, **SOFT)
    loss.make_value_estimator(gamma=GAMMA)
    before = {name: buffer.clone() for name, buffer in crossq.named_buffers() if ".norms." in name}
    stored = [each.clone() for each in (loss.actor_network_params, loss.qvalue_network_params)]

    loss.actor_network.eval()
    critic_loss = loss.qvalue_loss(their_batch(batch))[0]
    assert_same(crossq.update(batch), {"q": critic_loss}, q=("q", 0.5))
    assert_same_gradient(crossq.critic_optimizer, 0.5 * critic_loss, weights_of(loss, "qvalue_network"))

    # The running variances have now parted: TorchRL's has Bessel's correction.
    crossq.load_state_dict(before, strict=False)
    loss.qvalue_network_params.data.update_(stored[1].data)
    loss.actor_network.train()
    actor_loss, extra = loss.actor_loss(their_batch(batch))
    losses = {"actor": actor_loss, "alpha": loss.alpha_loss(extra["log_prob"])}
    assert_same(crossq.delayed_update(batch), losses, policy=("actor", 1), alpha=("alpha", 1))
    weights = [*weights_of(loss, "actor_network"), loss.log_alpha]
    assert_same_gradient(crossq.actor.optimizer, sum(losses.values()), weights)


class FixedStd(nn.Module):
    def __init__(self, log_std):
        super().__init__()
        self.log_std = nn.Parameter(log_std.detach().clone())

    def forward(self, mean):
        return mean, self.log_std.exp().expand_as(mean)


@pytest.mark.parametrize("discrete", [True, False])
@pytest.mark.parametrize("name", ["ppo", "a2c", "impala", "reinforce"])
def test_policy_gradients(name, discrete):
    entropy = 0.0 if name == "reinforce" else 0.1
    algorithm = ours(name, f"algo.entropy_weight={entropy}", "algo.max_grad_norm=1e9", discrete=discrete)
    network, batch = algorithm.network, batch_for(algorithm)
    batch["advantage"], batch["value_target"] = torch.randn(2, ROWS)
    batch["log_prob"] = network.policy(batch["observation"]).log_prob(batch["action"]).detach() + torch.randn(ROWS) / 3
    theirs = their_batch(batch).rename_key_("log_prob", "action_log_prob")
    theirs["advantage"], theirs["value_target"] = batch["advantage"][:, None], batch["value_target"][:, None]

    actor, critic = categorical(network.actor), module(network.critic, "observation", "state_value")
    if not discrete:
        parameters = module(network.actor, "observation", "loc scale", last=FixedStd(network.log_std))
        actor = ProbabilisticActor(
            parameters, ["loc", "scale"], distribution_class=IndependentNormal, return_log_prob=True
        )
    weights = {"loss_critic_type": "l2", "entropy_coeff": entropy, "critic_coeff": 1.0}
    if name == "reinforce":
        theirs["advantage"] = (theirs["advantage"] - batch["advantage"].mean()) / batch["advantage"].std()
        loss = objectives.ReinforceLoss(actor, critic, loss_critic_type="l2")
    elif name == "ppo":
        loss = objectives.ClipPPOLoss(actor, critic, normalize_advantage=True, **weights)
    else:  # TorchRL's IMPALA is A2C's loss on V-trace's advantages
        loss = objectives.A2CLoss(actor, critic, **weights)
    losses = loss(theirs)
    policy, value = ("loss_actor", "loss_value") if name == "reinforce" else ("loss_objective", "loss_critic")
    assert_same(algorithm.update(batch), losses, policy=(policy, 1), value=(value, 1))
    total = losses[policy] + 0.5 * losses[value] + losses.get("loss_entropy", 0)
    assert_same_gradient(network.optimizer, total, weights_of(loss, "actor_network", "critic_network"))
