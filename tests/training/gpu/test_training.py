"""Training on a GPU: the machine's own if it has one, and otherwise the stand-in."""

import contextlib

import gymnasium as gym
import pytest
import torch
from torch.testing import assert_close

from rlrun.config.compose import load_config
from rlrun.training.inference.load import evaluate_run
from rlrun.training.rng import OwnGlobals
from rlrun.training.seeds.lockstep import Lockstep, Seed
from rlrun.training.setup.build import open_trainer
from tests.support.datasets import by_minari
from tests.support.training import DISTINCT, LEARNERS, VARIANTS, interrupt, outcome, small, toy, train, trainer

NORMALISED = ("env.normalize_observations=true", "env.normalize_rewards=true")
IMAGES = " ".join([*toy("Speckled"), "env.from_pixels=true", "env.transforms=[{frame_stack:2}]"])
REPLAYS = [f"dqn algo.storage={storage} algo.n_step=3" for storage in ("tensor", "memmap", "list")]
REPLAYS += ["dqn algo.sampler=slices algo.slice_steps=4", "dqn algo.sampler=without_replacement", f"dqn {IMAGES}"]
REPLAYS += ["bc dataset.storage=memmap", "dt dataset.storage=memmap"]
WITH_BRAX = pytest.mark.xdist_group("brax")  # so that one worker compiles it
PRIORITIZED = "dqn algo.sampler=prioritized"


def short(case, *more):
    overrides = small(*case.split())
    config, budget = load_config(overrides), ["train.frames=96"]
    if config.offline:  # the built-in datasets take long to load on the stand-in
        data = f"dataset.id={by_minari(gym.make(config.env.id, max_episode_steps=10))}"
        budget = [f"env={config.env.name}", data, "train.updates=8", "train.log_every=4"]
    if config.pretrains:
        budget += [f"dataset.id={by_minari(gym.make(config.env.id, max_episode_steps=10))}", "train.pretrain_updates=2"]
    return [*overrides, *budget, "eval.every=0", "env.max_episode_steps=10", *more]


def on_host(run):
    return {name: tensor.cpu() for name, tensor in run.tensors().items()}


@pytest.mark.parametrize("case", [*LEARNERS, *VARIANTS, *REPLAYS, PRIORITIZED])
def test_graphs_train_as_the_cpu_does_and_no_update_waits_for_the_gpu(case, gpu):
    overrides = short(case, *NORMALISED * (IMAGES not in case))
    graphs, reference = trainer(overrides, "cuda"), trainer(overrides)
    graphs.accelerate()
    while reference.learner.updates < 4:
        graphs.step()
        reference.step()
    assert_close(on_host(graphs), reference.tensors(), atol=1e-3, rtol=1e-3)
    assert all(tensor.is_cuda for tensor in [*graphs.agent.tensors(), *graphs.learner.batch().values(True, True)])
    if case != PRIORITIZED:  # its next batch is drawn on the host, by this one's priorities
        with gpu.forbidding_waits():
            graphs.begin_step()
            graphs.learner.batches.take_rollout()
            assert list(graphs.learner.learning())
            graphs.learner.parts[0].eagerly()


@pytest.mark.parametrize("case", [*DISTINCT, *REPLAYS[1:], PRIORITIZED, "ppo train.asynchronous=true"])
def test_a_run_that_is_stopped_goes_on_where_it_was(case, stand_in):
    overrides = short(case, "device=cuda", "compile=auto")
    whole = train(overrides, "whole")
    settled = whole.manifest().config
    assert (settled["device"], settled["compile"]) == ("cuda:0", case != "mcts") and (
        stand_in.replays or case == "mcts"
    )
    interrupt(overrides, 4 if settled["train"]["updates"] else 48)
    assert outcome(train(overrides)) == outcome(whole)


@pytest.mark.parametrize("case", [algo for algo in LEARNERS if algo != "odt"])  # pre-training is not batched
def test_batched_seeds_are_one_graph_and_each_trains_as_it_would_alone(case, gpu):
    overrides = short(case, *NORMALISED)
    runs = [trainer([*overrides, f"seed={seed}"], "cuda") for seed in (0, 1, 1)]
    for run in runs:
        run.accelerate()
    *batched, alone = runs
    lockstep = Lockstep([Seed(run, OwnGlobals()) for run in batched], load_config(overrides))
    while alone.learner.updates < 4:
        assert not lockstep.step()
        alone.step()
    assert lockstep.unbatched is None and batched[0].agent.fingerprint() != alone.agent.fingerprint()
    assert_close(batched[1].agent.state_dict(), alone.agent.state_dict(), atol=1e-3, rtol=1e-3)


@pytest.fixture
def brax_gpu(stand_in, monkeypatch):
    import jax

    devices = jax.devices
    monkeypatch.setattr(jax, "devices", lambda kind=None: devices("cpu")[1:] if kind == "gpu" else devices(kind))
    return stand_in


@WITH_BRAX
@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_with_brax_on_the_gpu_only_rewards_and_ends_come_to_the_host(algo, brax_gpu):
    overrides = short(algo, "env=brax_inverted_pendulum", "compile=true")
    with contextlib.ExitStack() as stack:
        run, reference = (
            open_trainer(load_config([*overrides, f"device={it}"]), None, stack) for it in ("auto", "cpu")
        )
        run.accelerate()
        before = brax_gpu.downloaded
        while run.learner.updates < 4:
            run.step()
            reference.step()
        assert run.collector.rollout["observation"].is_cuda and not reference.collector.rollout["observation"].is_cuda
        assert brax_gpu.downloaded - before == run.frames * 2 * 4
        assert_close(on_host(run), reference.tensors(), atol=1e-3, rtol=1e-3)
    interrupt([*overrides, "device=auto"], 48)
    assert outcome(train([*overrides, "device=auto"])) == outcome(train([*overrides, "device=auto"], "whole"))


@WITH_BRAX
def test_where_jax_has_no_gpu_brax_simulates_on_the_cpu_and_says_so(stand_in, caplog):
    folder = train(short("ppo", "env=brax_inverted_pendulum", "device=cuda"))
    assert folder.manifest().config["device"] == "cuda:0" and "[brax-cuda]" in caplog.text


def test_a_run_does_not_claim_to_be_exact_and_is_scored_again(gpu):
    overrides = short("sac", "device=cuda", "compile=true")
    interrupt(overrides, 48)
    folder = train(overrides)
    assert folder.manifest().inexact_reasons == ["it runs on a GPU"]
    assert evaluate_run(folder)["eval/return"] == pytest.approx(folder.result().score, rel=1e-4)


@pytest.mark.parametrize(
    ("slip", "error"),
    [
        (lambda it: it + torch.ones(2), "same device"),
        (lambda it: it.numpy(), "numpy"),
        (lambda it: torch.ones(2)[it.long()], "same device"),
        (lambda it: it.sum().item(), "synchroniz"),
        (lambda it: it[it > 0], "synchroniz"),
        (lambda it: it.copy_(torch.ones(2)), "synchroniz"),
        (lambda it: it * torch.tensor(2.0, device=it.device), "synchroniz"),
    ],
)
def test_the_usual_slips_are_caught(slip, error, stand_in):
    tensor = torch.ones(2, device="cuda")
    with stand_in.forbidding_waits(), pytest.raises((RuntimeError, TypeError), match=error):
        slip(tensor)


@pytest.mark.parametrize("algo", ["mappo", "qmix"])
def test_vmas_simulates_on_the_runs_device(algo, gpu):
    overrides = short(f"{algo} env.id=vmas/transport", "device=cuda")
    with contextlib.ExitStack() as stack:
        run = open_trainer(load_config(overrides), None, stack)
        run.accelerate()
        while not run.learner.updates:
            run.step()
        assert run.env.simulator.env.world.agents[0].state.pos.is_cuda
        assert all(column.is_cuda for column in run.collector.rollout.values(True, True))
        assert run.restore(run.state()) is None
