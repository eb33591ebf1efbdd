"""On the same weights, batch and noise, each multi-agent update has the losses and gradients of TorchRL's scripts.

Their networks are `MultiAgentMLP`s and their own mixers, with our weights copied in.
"""

import pytest
import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torch import nn
from torchrl import objectives
from torchrl.data import Bounded
from torchrl.modules import (
    IndependentNormal,
    MultiAgentMLP,
    ProbabilisticActor,
    QValueModule,
    SafeSequential,
    TanhNormal,
)
from torchrl.modules.models.multiagent import QMixer, VDNMixer
from torchrl.objectives.multiagent import QMixerLoss

from tests.support.oracle import (
    AGENTS,
    ALPHA,
    GAMMA,
    INPUTS,
    ROWS,
    SIZE,
    MeanAndStd,
    assert_same,
    assert_same_gradient,
    batch_for,
    noise_sharer,
    ours,
    weights_of,
)

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.parametrize("shared", [True, False])]

BOX = Bounded(-1, 1, (AGENTS, SIZE))


def team(name, shared, *overrides, discrete=False):
    return ours(name, f"algo.share_parameters={shared}", "algo.agent_ids=false", *overrides, discrete=discrete)


class Theirs(nn.Module):
    """Their ensembles of critics cannot hold an unshared network, so there each agent has one `apart`."""

    def __init__(self, network, action_size=0, last=None, apart=False):
        super().__init__()
        mlp, self.last = network.mlp, last or nn.Identity()
        weights = [getattr(mlp, f"weight{layer}").detach() for layer in range(mlp.depth)]
        if network.centralized and action_size:  # they lay each agent's action beside its observation
            seen, done = weights[0].split([AGENTS * INPUTS, AGENTS * action_size], -2)
            weights[0] = torch.cat([it.unflatten(-2, (AGENTS, -1)) for it in (seen, done)], -2).flatten(-3, -2)
        self.nets = nn.ModuleList()
        for agent in range(AGENTS) if apart and not network.shared else [()]:
            net = MultiAgentMLP(
                INPUTS + action_size,
                weights[-1].shape[-1],
                AGENTS,
                centralized=network.centralized,
                share_params=network.shared or apart,
                num_cells=[weight.shape[-1] for weight in weights[:-1]],
                activation_class=nn.Tanh if mlp.activation is torch.tanh else nn.ReLU,
            )
            for layer, weight in enumerate(weights):
                own = net.params[str(2 * layer)]
                own["weight"].data.copy_(weight[agent].transpose(-1, -2))
                own["bias"].data.copy_(getattr(mlp, f"bias{layer}")[agent].view_as(own["bias"]))
            self.nets.append(net)

    def forward(self, *inputs):
        outputs = [net(torch.cat(inputs, -1)) for net in self.nets]
        own = outputs[0] if len(outputs) == 1 else torch.stack([it[..., at, :] for at, it in enumerate(outputs)], -2)
        return self.last(own)


def module(network, outputs, last=None, apart=False):
    return TensorDictModule(Theirs(network, last=last, apart=apart), ["observation"], outputs.split())


def critic(network, apart=False):
    return TensorDictModule(Theirs(network, SIZE, apart=apart), ["observation", "action"], ["state_action_value"])


def their_batch(batch, each_agent=True):
    theirs, after = batch.exclude("noise").clone(), batch["next"]
    theirs["next", "done"] = after["terminated"] | after["truncated"]
    theirs["next", "reward"] = after["reward"][..., None] if each_agent else after["reward"].mean(-1, keepdim=True)
    for key in ("terminated", "truncated", "done"):
        flag = theirs["next", key][..., None]
        theirs["next", key] = flag[..., None].expand(*flag.shape[:-1], AGENTS, 1) if each_agent else flag
    return theirs


def evaluate(loss, batch, each_agent=True, **targets):
    for name, modules in targets.items():
        weights = TensorDict.from_modules(*modules) if isinstance(modules, list) else TensorDict.from_module(modules)
        getattr(loss, f"target_{name}_params").data.update_(weights.data)
    loss.make_value_estimator(objectives.ValueEstimators.TD0, gamma=GAMMA)
    return loss(their_batch(batch, each_agent))


class WithStd(nn.Module):
    def __init__(self, log_std):
        super().__init__()
        self.log_std = nn.Parameter(log_std.detach().clone())

    def forward(self, mean):
        return mean, self.log_std.exp().expand_as(mean)


def categorical(network):
    options = {"distribution_class": torch.distributions.Categorical, "return_log_prob": True}
    return ProbabilisticActor(module(network, "logits"), ["logits"], **options)


@pytest.mark.parametrize("name", ["ippo", "mappo"])
@pytest.mark.parametrize("discrete", [False, True])
def test_ppo(name, shared, discrete):
    settings = ["algo.entropy_weight=0.1", "algo.value_weight=0.7", "algo.gae_lambda=0.8", "algo.max_grad_norm=1e9"]
    ppo = team(name, shared, *settings, discrete=discrete)
    batch = batch_for(ppo)
    actor = categorical(ppo.actor)
    if not discrete:
        parameters = module(ppo.actor, "loc scale", WithStd(ppo.log_std))
        actor = ProbabilisticActor(
            parameters, ["loc", "scale"], distribution_class=IndependentNormal, return_log_prob=True
        )
    options = {"entropy_coeff": 0.1, "critic_coeff": 0.7, "loss_critic_type": "l2", "normalize_advantage": True}
    loss = objectives.ClipPPOLoss(
        actor, module(ppo.critic, "state_value"), normalize_advantage_exclude_dims=(-2,), **options
    )
    with torch.no_grad():
        batch["log_prob"] = ppo.policy(batch).log_prob(batch["action"]) + 0.3 * torch.randn(ROWS, AGENTS)
        theirs = their_batch(batch).set(loss.tensor_keys.sample_log_prob, batch["log_prob"])
        loss.make_value_estimator(objectives.ValueEstimators.GAE, gamma=GAMMA, lmbda=0.8)
        loss.value_estimator(theirs, params=loss.critic_network_params, target_params=loss.target_critic_network_params)
        batch.update(ppo.prepare(batch))  # the rows stand for one environment's steps
    torch.testing.assert_close(batch["advantage"], theirs["advantage"].squeeze(-1), atol=1e-4, rtol=1e-4)
    losses = loss(theirs)
    assert_same(ppo.update(batch), losses, policy=("loss_objective", 1), value=("loss_critic", 1 / 0.7))
    total = losses["loss_objective"] + losses["loss_critic"] + losses["loss_entropy"]
    assert_same_gradient(ppo.optimizer, total, weights_of(loss, "actor_network", "critic_network"))


@pytest.mark.parametrize("name", ["iddpg", "maddpg"])
def test_ddpg(name, shared):
    ddpg = team(name, shared, "algo.cooperative=true")
    batch = batch_for(ddpg)
    actor, old_actor = (module(network, "action", nn.Tanh()) for network in (ddpg.actor, ddpg.actor_target))
    loss = objectives.DDPGLoss(actor, critic(ddpg.critic), delay_actor=True)
    losses = evaluate(loss, batch, actor_network=old_actor, value_network=critic(ddpg.critic_target))
    assert_same(ddpg.update(batch), losses, q=("loss_value", 1), policy=("loss_actor", 1))
    assert_same_gradient(ddpg.critic_optimizer, losses["loss_value"], weights_of(loss, "value_network"))
    assert_same_gradient(ddpg.actor_optimizer, losses["loss_actor"], weights_of(loss, "actor_network"))


@pytest.mark.parametrize("name", ["isac", "masac"])
def test_sac(name, shared, monkeypatch):
    sac = team(name, shared, "algo.cooperative=true", f"algo.initial_alpha={ALPHA}")
    batch = batch_for(sac)
    batch["noise"][:, 1] = batch["noise"][:, 0]
    noise_sharer(monkeypatch)(batch["noise"][:, 0])
    parameters = module(sac.actor, "loc scale", MeanAndStd())
    actor = ProbabilisticActor(
        parameters, ["loc", "scale"], spec=BOX, distribution_class=TanhNormal, return_log_prob=True
    )
    online, target = ([critic(it, apart=True) for it in each] for each in (sac.critics, sac.critics_target))
    loss = objectives.SACLoss(actor, online, loss_function="l2", alpha_init=ALPHA, target_entropy=-SIZE)
    losses = evaluate(loss, batch, qvalue_network=target)
    assert_same(sac.update(batch), losses, q=("loss_qvalue", 0.5), policy=("loss_actor", 1), alpha=("loss_alpha", 1))
    assert_same_gradient(sac.critic_optimizer, 0.5 * losses["loss_qvalue"], weights_of(loss, "qvalue_network"))
    weights = [*weights_of(loss, "actor_network"), loss.log_alpha]
    assert_same_gradient(sac.actor_optimizer, losses["loss_actor"] + losses["loss_alpha"], weights)


@pytest.mark.parametrize("name", ["isac", "masac"])
def test_discrete_sac(name, shared):
    sac = team(name, shared, "algo.target_entropy_share=0.6", f"algo.initial_alpha={ALPHA}", discrete=True)
    batch = batch_for(sac)
    online, target = (
        [module(it, "action_value", apart=True) for it in each] for each in (sac.critics, sac.critics_target)
    )
    options = {"action_space": "categorical", "num_actions": SIZE, "target_entropy_weight": 0.6}
    loss = objectives.DiscreteSACLoss(categorical(sac.actor), online, loss_function="l2", alpha_init=ALPHA, **options)
    losses = evaluate(loss, batch, qvalue_network=target)
    assert_same(sac.update(batch), losses, q=("loss_qvalue", 0.5), policy=("loss_actor", 1), alpha=("loss_alpha", 1))
    total = 0.5 * losses["loss_qvalue"] + losses["loss_actor"] + losses["loss_alpha"]
    assert_same_gradient(sac.optimizer, total, [*weights_of(loss, "actor_network", "qvalue_network"), loss.log_alpha])


def greedy(network):
    return SafeSequential(module(network, "action_value"), QValueModule(action_space="categorical"))


@pytest.mark.parametrize("double", [False, True])
def test_independent_dqn(shared, double):
    dqn = team("idqn", shared, f"algo.double={double}", "algo.max_grad_norm=1e9", discrete=True)
    batch = batch_for(dqn)
    loss = objectives.DQNLoss(greedy(dqn.q), loss_function="l2", double_dqn=double, action_space="categorical")
    losses = evaluate(loss, batch, value_network=greedy(dqn.q_target))
    assert_same(dqn.update(batch), losses, q=("loss", 1))
    assert_same_gradient(dqn.optimizer, losses["loss"], weights_of(loss, "value_network"))


def mixer(own):
    if own is None:
        return TensorDictModule(VDNMixer(AGENTS, "cpu"), ["chosen_action_value"], ["team_value"])
    theirs = QMixer((AGENTS, INPUTS), own.splits[1], AGENTS, "cpu")
    weights = [*own.hyper.weight0.split(own.splits, -1), own.last_bias.weight0]
    biases = [*own.hyper.bias0.split(own.splits), own.last_bias.bias0]
    layers = theirs.hyper_w_1, theirs.hyper_b_1, theirs.hyper_w_final, theirs.V[0], theirs.V[2]
    for layer, weight, bias in zip(layers, weights, biases, strict=True):
        layer.weight.data, layer.bias.data = weight.detach().T.clone(), bias.detach().clone()
    return TensorDictModule(theirs, ["chosen_action_value", "observation"], ["team_value"])


@pytest.mark.parametrize("name", ["vdn", "qmix"])
def test_mixers(name, shared):
    mixed = team(name, shared, "algo.double=false", "algo.mixer_size=6", "algo.max_grad_norm=1e9", discrete=True)
    batch = batch_for(mixed)
    loss = QMixerLoss(greedy(mixed.q), mixer(mixed.mixer), loss_function="l2", action_space="categorical")
    loss.set_keys(
        action_value="action_value", local_value="chosen_action_value", global_value="team_value", action="action"
    )
    targets = {"local_value_network": greedy(mixed.q_target), "mixer_network": mixer(mixed.mixer_target)}
    losses = evaluate(loss, batch, each_agent=False, **targets)
    assert_same(mixed.update(batch), losses, q=("loss", 1))
    assert_same_gradient(mixed.optimizer, losses["loss"], weights_of(loss, *targets))
