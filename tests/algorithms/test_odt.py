"""The online Decision Transformer: its losses, its buffer of episodes, and its two phases."""

import signal

import gymnasium as gym
import pytest
import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torch.testing import assert_close
from torchrl import objectives
from torchrl.modules import ProbabilisticActor, TanhNormal

from rlrun.algorithms.odt import _mean_and_log_std
from rlrun.config.compose import load_config
from rlrun.errors import NoAnswerError, RlrunError, UsageError
from rlrun.runs.metrics import read_rows
from rlrun.training.core.fine_tuning import FineTuningTrainer
from rlrun.training.run import TrainingRun
from tests.support.datasets import by_minari
from tests.support.oracle import ALPHA, BOX, INPUTS, ROWS, SIZE, assert_same, assert_same_gradient, noise_sharer, soft
from tests.support.training import outcome, small, train, trainer


@pytest.fixture
def short():
    data = by_minari(gym.make("Pendulum-v1", max_episode_steps=10), episodes=4)
    return small("odt", "env=pendulum", f"dataset.id={data}", "env.max_episode_steps=10", "train.frames=96")


@pytest.mark.filterwarnings("ignore")
def test_losses_and_gradients_are_torchrls(monkeypatch):
    odt = soft("odt", "algo.hidden=[8,4]", "algo.heads=2", "algo.context=3", "algo.max_grad_norm=1e9")
    with torch.no_grad():
        odt.head.weight0 *= 0.2
    batch = TensorDict(
        observation=torch.randn(ROWS, 3, INPUTS),
        action=torch.rand(ROWS, 3, SIZE) * 1.9 - 0.95,
        return_to_go=torch.randn(ROWS, 3),
        step=torch.arange(3).expand(ROWS, 3),
        mask=torch.ones(ROWS, 3, dtype=torch.bool),
        noise=torch.randn(ROWS, 3, SIZE) / 2,
        batch_size=[ROWS],
    )
    noise_sharer(monkeypatch)(batch["noise"])

    def parameters(_):
        mean, log_std = _mean_and_log_std(odt.predict_batch(batch))
        return mean, log_std.exp()

    module = TensorDictModule(parameters, ["observation"], ["loc", "scale"])
    module.weight = torch.nn.Parameter(torch.zeros(1))  # their loss looks for a device there
    actor = ProbabilisticActor(module, ["loc", "scale"], spec=BOX, distribution_class=TanhNormal)
    loss = objectives.OnlineDTLoss(actor, alpha_init=ALPHA, target_entropy=-float(SIZE))
    losses = loss(batch.exclude("mask", "noise"))
    weights = [weight for name, weight in odt.named_parameters() if name != "alpha.log_alpha"]
    expected = torch.autograd.grad(losses["loss_log_likelihood"] + losses["loss_entropy"], weights)
    assert_same(odt.update(batch), losses, policy=("loss_log_likelihood", 1), alpha=("loss_alpha", 1))
    assert_close(odt.optimizer.mean * 10, torch.cat([it.flatten() for it in expected]), atol=1e-4, rtol=1e-3)
    assert_same_gradient(odt.alpha_optimizer, losses["loss_alpha"], [loss.log_alpha])


def stored(run):
    storage = run.learner.batches.storage
    return storage[torch.arange(storage.written - len(storage), storage.written) % storage.capacity]


def test_the_buffer_starts_with_the_best_episodes_and_the_worst_of_them_leaves_first(short):
    run = trainer([*short, "algo.buffer_size=20"])
    returns = sorted(run.data.summary.returns)
    assert len(returns) > 2 and stored(run)["return_to_go"][::10].tolist() == pytest.approx(returns[-2:])


def test_an_episode_joins_once_it_is_over_with_the_returns_that_it_earned(short):
    run = trainer([*short, "algo.exploration_return=123"])
    before, rewards, observations = run.learner.batches.storage.written, [], []
    while run.frames < 32:
        run.step()
        if run.frames:
            assert run.learner.batches.storage.written - before == (20 if run.frames == 32 else 0)
            rewards.append(run.collector.rollout["next", "reward"][:, 1].clone())
            observations.append(run.collector.rollout["observation"][:, 1].clone())
    newest, earned = stored(run)[-10:], torch.cat(rewards)[:10]
    assert_close(newest["return_to_go"], torch.stack([earned[step:].sum() for step in range(10)]))
    assert_close(newest["observation"], torch.cat(observations)[:10])
    assert newest["step"].tolist() == list(range(10))
    asked = run.collector.rollout["next_state"][2:4, 1, -1, 1]  # at the next episode's first two steps
    assert_close(asked, 123 - torch.cat(rewards)[10] * torch.tensor([0, 1]))


def test_a_window_never_reaches_past_its_episodes_start_or_the_buffers(short):
    run = trainer([*short, "algo.buffer_size=25", "algo.batch_size=400"])
    batches = run.learner.batches
    next(batches.draws(run.learner.rng))
    batch = batches.batch()
    step, mask = batch["step"], batch["mask"]
    assert ((step.diff() == 1) | ~mask[:, :-1]).all() and mask[:, -1].all()
    assert {tuple(it) for it in torch.stack([step[:, -1], mask.sum(1)], 1).tolist() if it[1] < 3} == {
        (0, 1),
        (1, 2),
        (5, 1),
        (6, 2),
    }


def test_the_return_to_ask_for_follows_the_best_episode():
    odt = soft("odt", "algo.hidden=[8]")
    odt.set_dataset_returns(torch.tensor([-9.0, -5]))
    odt.note_returns(torch.tensor([-7.0]))
    assert odt.target_return(explore=True) == -5
    odt.note_returns(torch.tensor([-2.0]))
    assert (odt.target_return(explore=False), odt.return_scale) == (-2, 9)


def test_the_first_row_has_the_offline_score(short):
    folder = train([*short, "train.pretrain_updates=130", "eval.every=0"])
    first, *_, last = read_rows(folder.metrics_file)
    assert (first["frames"], first["updates"], last["frames"], last["updates"]) == (16, 130, 96, 140)
    offline = train([*short, "train.pretrain_updates=130", "train.frames=16"], "offline")
    assert first["eval/return"] == offline.result().score != last["eval/return"]
    assert folder.manifest().config["dataset"]["hash"] and "dataset_return" in folder.manifest().derived


def test_a_run_that_is_stopped_while_it_pretrains_goes_on_from_there(short, monkeypatch, caplog):
    overrides = [*short, "train.pretrain_updates=130"]
    run = TrainingRun(load_config([*overrides, "run_dir=run"]))
    with monkeypatch.context() as patch, pytest.raises(NoAnswerError):
        patch.setattr(FineTuningTrainer, "end_step", lambda _: setattr(run.stop, "signal", signal.SIGTERM))
        run.execute()
    caplog.set_level("INFO", "rlrun")
    resumed = train(overrides)
    assert "Resuming" in caplog.text and "Pre-training" not in caplog.text
    assert outcome(resumed) == outcome(train(overrides, "whole"))


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("dataset.id=null", "odt begins by learning from a dataset"),
        ("train.asynchronous=true", "cannot learn while it collects"),
        ("env.transforms=[{clip_rewards:1}]", "is told raw returns"),
        ("algo.buffer_size=7", "An episode has outgrown algo.buffer_size=7"),
    ],
)
def test_what_it_cannot_do_is_refused(short, more, message):
    with pytest.raises(RlrunError, match=message):
        train([*short, more])


def test_workers_change_nothing(short):
    assert outcome(train([*short, "env.workers=1"])) == outcome(train(short, "here"))


def test_no_other_algorithm_pretrains():
    with pytest.raises(UsageError, match="iql cannot go on online after a dataset"):
        train(small("iql", "train.pretrain_updates=5"))
