"""Our algorithms, and TorchRL's modules with the same weights."""

import itertools

import pytest
import torch
from tensordict import TensorDict
from tensordict.nn import NormalParamExtractor, TensorDictModule
from torch import nn
from torchrl.data import Bounded
from torchrl.modules import BatchRenorm1d, ProbabilisticActor, TanhNormal

from rlrun.algorithms.base import Task
from rlrun.algorithms.loading import build_algorithm
from rlrun.config.compose import load_config
from rlrun.envs.spaces import ContinuousActions, DiscreteActions, Observations
from rlrun.envs.team import Team
from tests.support.training import TEAMS

ROWS, INPUTS, SIZE, AGENTS, GAMMA, ALPHA = 32, 5, 3, 4, 0.9, 0.3
BOX = Bounded(-1, 1, (SIZE,))
SOFT = {"loss_function": "l2", "alpha_init": ALPHA, "action_spec": BOX}


def ours(name, *overrides, discrete=False, action_sizes=(SIZE,) * AGENTS):
    torch.manual_seed(0)
    config = load_config([f"algo={name}", "~tuned", "algo.hidden=[8,7]", f"algo.gamma={GAMMA}", *overrides])
    actions = DiscreteActions(SIZE) if discrete else ContinuousActions(SIZE)
    team = Team(tuple(range(AGENTS)), action_sizes) if name in TEAMS else None
    algorithm = build_algorithm(config, Task(Observations((INPUTS,)), actions, team=team))
    algorithm.hp.lr.zero_()
    with torch.no_grad():  # so that targets differ from their online networks
        for key, weight in algorithm.named_parameters():
            weight += 0 if key.endswith("log_alpha") else 0.2 * torch.randn_like(weight)
    return algorithm


def soft(name, *overrides, **options):
    return ours(name, f"algo.initial_alpha={ALPHA}", *overrides, **options)


def batch_for(algorithm):
    rows = (ROWS, *[AGENTS] * algorithm.multi_agent)
    batch = TensorDict(
        observation=torch.randn(*rows, INPUTS),
        action=torch.randint(SIZE, rows) if algorithm.task.discrete else torch.rand(*rows, SIZE) * 2 - 1,
        noise=torch.randn(ROWS, *algorithm.update_noise.shape) / 2,
        next={
            "observation": torch.randn(*rows, INPUTS),
            "reward": torch.randn(rows) * 2,
            "terminated": torch.rand(ROWS) < 0.25,
            "truncated": torch.rand(ROWS) < 0.25,
        },
        batch_size=[ROWS],
    )
    if algorithm.multi_agent:
        terminated = batch["next", "terminated"][:, None].repeat(1, AGENTS)
        batch["alive"], batch["next", "alive"] = torch.ones(rows, dtype=torch.bool), ~terminated
        batch["next", "agent_terminated"] = terminated
    return batch


def their_batch(batch):
    theirs = batch.exclude("noise").clone()
    theirs["next", "done"] = batch["next", "terminated"] | batch["next", "truncated"]
    for key in ("reward", "terminated", "truncated", "done"):
        theirs["next", key] = theirs["next", key][:, None]
    return theirs


def noise_sharer(monkeypatch):
    def share(noise):
        monkeypatch.setattr(torch.distributions.normal, "_standard_normal", lambda shape, **_: noise.expand(shape))
        monkeypatch.setattr(torch.distributions.Normal, "sample", torch.distributions.Normal.rsample)
        monkeypatch.setattr(torch, "randn_like", lambda _: noise)

    return share


class Layers(nn.Sequential):
    def __init__(self, mlp, copy=(), last=None):
        layers = []
        for depth in range(mlp.depth):
            weight, bias = (getattr(mlp, f"{kind}{depth}")[copy] for kind in ("weight", "bias"))
            layers += [nn.Tanh() if mlp.activation is torch.tanh else nn.ReLU()] if depth else []
            if mlp.norms is not None:
                layers.append(norm := BatchRenorm1d(len(weight), eps=1e-3, warmup_steps=mlp.norms[depth].warmup))
                own = mlp.norms[depth]
                pairs = zip(
                    ("weight", "bias", "running_mean", "running_var"),
                    (own.gain, own.bias, own.mean, own.variance),
                    strict=True,
                )
                for name, value in pairs:
                    getattr(norm, name).data = value[copy].detach().flatten().clone()
            layers.append(linear := nn.Linear(*weight.shape))
            linear.weight.data, linear.bias.data = weight.detach().T.clone(), bias.detach().flatten().clone()
        super().__init__(*layers, *([last] if last else []))

    def forward(self, *inputs):
        return super().forward(torch.cat(inputs, -1))


class MeanAndStd(NormalParamExtractor):
    def forward(self, output):
        mean, log_std = output.chunk(2, -1)
        return mean, log_std.clamp(-20, 2).exp()


def module(network, inputs, outputs, copy=(), last=None):
    return TensorDictModule(Layers(getattr(network, "mlp", network), copy, last), inputs.split(), outputs.split())


def critics(network, count, inputs="observation action", output="state_action_value"):
    return [module(network, inputs, output, copy) for copy in range(count)]


def squashed(algorithm):
    parameters = module(algorithm.actor.network, "observation", "loc scale", last=MeanAndStd())
    return ProbabilisticActor(
        parameters, ["loc", "scale"], spec=BOX, distribution_class=TanhNormal, return_log_prob=True
    )


def categorical(network):
    logits = module(network, "observation", "logits")
    return ProbabilisticActor(
        logits, ["logits"], distribution_class=torch.distributions.Categorical, return_log_prob=True
    )


def evaluate(loss, batch, **targets):
    """Their losses. `targets` gives the modules that hold each target network's weights."""
    for name, modules in targets.items():
        weights = TensorDict.from_modules(*modules) if isinstance(modules, list) else TensorDict.from_module(modules)
        stored = getattr(loss, f"target_{name}_params")
        for old, new in zip(*(floats(each) for each in (stored, weights)), strict=True):
            old.data.copy_(new.data)
    loss.make_value_estimator(gamma=GAMMA)
    return loss(their_batch(batch))


def floats(weights):
    return [
        value
        for key, value in sorted(weights.items(True, True), key=lambda item: item[0])
        if key[-1] in ("weight", "bias")
    ]


def assert_same(metrics, losses, **pairs):
    for name, (key, factor) in pairs.items():
        assert metrics[f"loss/{name}"].item() == pytest.approx(factor * losses[key].item(), rel=1e-4, abs=1e-5), name


def assert_same_gradient(optimizer, total, weights):
    """Sorted, since the two libraries lay their weights out differently."""
    gradients = torch.autograd.grad(total, [weight for weight in weights if weight.requires_grad], retain_graph=True)
    theirs = torch.cat([gradient.flatten() for gradient in gradients])
    found = optimizer.mean / (1 - optimizer.momentum)
    assert found.abs().max() > 1e-3
    torch.testing.assert_close(found.sort().values, theirs.sort().values, atol=1e-5, rtol=1e-3)


def weights_of(loss, *names):
    return list(itertools.chain(*(getattr(loss, f"{name}_params").values(True, True) for name in names)))
