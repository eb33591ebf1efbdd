"""On the same weights, batch and noise, each offline update has TorchRL's losses and gradients."""

import pytest
import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torch import nn
from torchrl import objectives
from torchrl.data import Categorical
from torchrl.modules import IndependentNormal, ProbabilisticActor, QValueActor

from tests.support.oracle import (
    BOX,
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


@pytest.mark.parametrize("discrete", [False, True])
def test_bc(discrete):
    bc = ours("bc", discrete=discrete)
    actor = module(bc.actor, "observation", "action", last=None if discrete else nn.Tanh())
    loss, batch = objectives.BCLoss(actor, loss_function="cross_entropy" if discrete else "l2"), batch_for(bc)
    losses = loss(their_batch(batch))
    assert_same(bc.update(batch), losses, policy=("loss_bc", 1))
    assert_same_gradient(bc.optimizer, losses["loss_bc"], weights_of(loss, "actor_network"))


def test_td3_bc(monkeypatch):
    td3 = ours("td3_bc", "algo.target_noise=0.7", "algo.q_weight=1.5")
    batch = batch_for(td3)
    noise_sharer(monkeypatch)(batch["noise"])
    actor, old_actor = (module(net, "observation", "action", last=nn.Tanh()) for net in (td3.actor, td3.actor_target))
    options = {"action_spec": BOX, "policy_noise": 0.7, "alpha": 1.5, "loss_function": "l2"}
    loss = objectives.TD3BCLoss(actor, critics(td3.critics, 2), **options)
    losses = evaluate(loss, batch, actor_network=old_actor, qvalue_network=critics(td3.critics_target, 2))
    metrics = td3.update(batch) | td3.delayed_update(batch)
    assert_same(metrics, losses, q=("loss_qvalue", 1), policy=("loss_actor", 1), bc=("bc_loss", 1))
    assert_same_gradient(td3.critic_optimizer, losses["loss_qvalue"], weights_of(loss, "qvalue_network"))
    assert_same_gradient(td3.actor_optimizer, losses["loss_actor"], weights_of(loss, "actor_network"))


class FixedStd(nn.Module):
    def __init__(self, log_std):
        super().__init__()
        self.log_std = nn.Parameter(log_std.detach().clone())

    def forward(self, output):
        return output.tanh(), self.log_std.exp().expand_as(output)


@pytest.mark.parametrize("discrete", [False, True])
def test_iql(discrete):
    iql = ours("iql", "algo.expectile=0.8", "algo.beta=10", discrete=discrete)
    batch, options = batch_for(iql), {"loss_function": "l2", "expectile": 0.8, "temperature": 10.0}
    inputs = "observation" if discrete else "observation action"
    online, target = (critics(q, 2, inputs) for q in (iql.critics, iql.critics_target))
    value = module(iql.value, "observation", "state_value")
    if discrete:
        loss = objectives.DiscreteIQLLoss(categorical(iql.actor), online, value, action_space="categorical", **options)
    else:
        parameters = module(iql.actor, "observation", "loc scale", last=FixedStd(iql.log_std))
        actor = ProbabilisticActor(parameters, ["loc", "scale"], distribution_class=IndependentNormal)
        loss = objectives.IQLLoss(actor, online, value, **options)
    losses = evaluate(loss, batch, qvalue_network=target)
    assert_same(iql.update(batch), losses, q=("loss_qvalue", 1), value=("loss_value", 1), policy=("loss_actor", 1))
    total = losses["loss_qvalue"] + losses["loss_value"] + losses["loss_actor"]
    assert_same_gradient(iql.optimizer, total, weights_of(loss, "actor_network", "qvalue_network", "value_network"))


def test_cql(monkeypatch):
    samples = 4
    cql = soft("cql", f"algo.action_samples={samples}", "algo.penalty_weight=2")
    batch = batch_for(cql)
    noise = batch["noise"]
    noise[:, 1], noise[:, -samples:] = noise[:, 0], noise[:, 2 + samples : -samples]
    many = noise[:, -samples:].reshape(-1, SIZE)
    uniform = 2 * torch.distributions.Normal(0, 1).cdf(noise[:, 2 : 2 + samples]).reshape(-1, SIZE) - 1
    options = {"num_random": samples, "min_q_weight": 2.0, **SOFT}
    loss = objectives.CQLLoss(squashed(cql), critics(cql.critics, 2), **options)
    target = critics(cql.critics_target, 2)
    normal = torch.distributions.normal
    monkeypatch.setattr(normal, "_standard_normal", lambda shape, **_: noise[:, 0] if shape[0] == ROWS else many)
    monkeypatch.setattr(torch.Tensor, "uniform_", lambda *_: uniform)
    losses = evaluate(loss, batch, qvalue_network=target)
    names = {"q": "loss_qvalue", "cql": "loss_cql", "policy": "loss_actor", "alpha": "loss_alpha"}
    assert_same(cql.update(batch), losses, **{name: (key, 1) for name, key in names.items()})
    critic_loss = losses["loss_qvalue"] + losses["loss_cql"]
    assert_same_gradient(cql.critic_optimizer, critic_loss, weights_of(loss, "qvalue_network"))
    actor = [*weights_of(loss, "actor_network"), loss.log_alpha]
    assert_same_gradient(cql.actor.optimizer, losses["loss_actor"] + losses["loss_alpha"], actor)


def test_discrete_cql():
    cql = ours("cql", "algo.penalty_weight=2", discrete=True)
    batch, spec = batch_for(cql), Categorical(SIZE)
    loss = objectives.DiscreteCQLLoss(
        QValueActor(Layers(cql.q.mlp), in_keys=["observation"], spec=spec), action_space=spec
    )
    losses = evaluate(loss, batch)
    with_own_target = ours("cql", discrete=True).update(batch)["loss/q"].item()
    assert with_own_target != pytest.approx(losses["loss_qvalue"].item(), rel=1e-3)
    cql.q_target.load_state_dict(cql.q.state_dict())  # TorchRL 0.15 bootstraps from the online network
    assert_same(cql.update(batch), losses, q=("loss_qvalue", 1), cql=("loss_cql", 2))
    total = losses["loss_qvalue"] + 2 * losses["loss_cql"]
    assert_same_gradient(cql.optimizer, total, weights_of(loss, "value_network"))


def test_decision_transformer_against_their_loss_and_torchs_own_layers():
    dt = ours("dt", "algo.hidden=[8,4]", "algo.heads=2", "algo.context=3")
    batch = TensorDict(
        observation=torch.randn(ROWS, 3, INPUTS),
        action=torch.rand(ROWS, 3, SIZE),
        return_to_go=torch.randn(ROWS, 3),
        step=torch.arange(3).expand(ROWS, 3),
        mask=torch.ones(ROWS, 3, dtype=torch.bool),
        batch_size=[ROWS],
    )

    def linear(theirs, mlp, layer=0):
        theirs.weight.data, theirs.bias.data = getattr(mlp, f"weight{layer}").T, getattr(mlp, f"bias{layer}")

    def predict(*columns):
        x = dt.transformer.first_norm(dt.tokens(*columns).flatten(1, 2))
        for block in dt.transformer.blocks:
            layer = nn.TransformerEncoderLayer(8, 2, len(block.mlp.bias0), 0.0, batch_first=True, norm_first=True)
            layer.norm1, layer.norm2, attention = block.attention_norm, block.mlp_norm, layer.self_attn
            attention.in_proj_weight.data, attention.in_proj_bias.data = block.project.weight, torch.zeros(24)
            for theirs, *own in (
                (attention.out_proj, block.merge),
                (layer.linear1, block.mlp),
                (layer.linear2, block.mlp, 1),
            ):
                linear(theirs, *own)
            x = layer(x, nn.Transformer.generate_square_subsequent_mask(9))
        return dt.head(dt.transformer.last_norm(x)[:, 1::3]).tanh()

    actor = TensorDictModule(predict, ["return_to_go", "observation", "action", "step"], ["action"])
    losses = objectives.DTLoss(actor)(batch.exclude("mask"))
    assert_same(dt.update(batch), losses, policy=("loss", 1))
