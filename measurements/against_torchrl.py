"""rlrun's estimators, updates, buffers and map against TorchRL's, at the sizes of `rlrun bench`.

python measurements/against_torchrl.py [estimators] [updates] [buffers] [map]
"""

import contextlib
import itertools
import logging
import statistics
import sys
import time
import warnings

import torch
from tensordict import TensorDict
from tensordict.nn import NormalParamExtractor, TensorDictModule, TensorDictSequential
from torch import nn
from torchrl import data, modules, objectives
from torchrl.objectives.value import functional

import rlrun
from rlrun.benchmarks import bench_replay, workloads
from rlrun.benchmarks.workloads import GAMMA, HIDDEN, LAMBDA
from rlrun.training.device import tuned_process

CPU = torch.device("cpu")


def seconds(*functions, rounds=7):
    """The median time of a call of each, over rounds in turn."""
    times = [[] for _ in functions]
    for round_ in range(rounds + 1):
        for own, function in zip(times, functions, strict=True):
            began, calls = time.perf_counter(), 0
            while (spent := time.perf_counter() - began) < 0.04 or not calls:
                function()
                calls += 1
            own += [spent / calls] * bool(round_)
    return [statistics.median(own) for own in times]


def show(name, ours, theirs):
    """`ours` are eager and perhaps compiled. Of `theirs`, the fastest counts."""
    found = seconds(*ours, *theirs)
    peer = min(found[len(ours) :])
    cells = "".join(f"{own * 1e6:>10.1f} us {peer / own:>6.1f}x" for own in found[: len(ours)])
    print(f"{name:<42}TorchRL {peer * 1e6:>9.1f} us   rlrun{cells}", flush=True)


def their_estimators(steps, envs):
    reward, value, after, log_ratio = torch.randn(4, envs, steps, 1)
    terminated, truncated = torch.rand(2, envs, steps, 1) < 0.01
    ends = {"done": terminated | truncated, "terminated": terminated}
    f = functional
    return {
        "td0": [lambda: f.td0_return_estimate(GAMMA, after, reward, terminated)],
        "td1": [
            lambda g=g: g(GAMMA, after, reward, **ends) for g in (f.td1_return_estimate, f.vec_td1_return_estimate)
        ],
        "td_lambda": [
            lambda g=g: g(GAMMA, LAMBDA, after, reward, **ends)
            for g in (f.td_lambda_return_estimate, f.vec_td_lambda_return_estimate)
        ],
        "gae": [
            lambda g=g: g(GAMMA, LAMBDA, value, after, reward, **ends)
            for g in (f.generalized_advantage_estimate, f.vec_generalized_advantage_estimate)
        ],
        "vtrace": [lambda: f.vtrace_advantage_estimate(GAMMA, log_ratio, 0 * value, value, after, reward, **ends)],
    }


def estimators():
    for label, shape in workloads.SHAPES.items():
        ours = workloads.estimator_calls(shape, CPU)
        for name, theirs in their_estimators(*shape).items():
            show(f"{name} {label}", [ours[name]], theirs)


def their_loss(name, inputs, size):
    def mlp(inputs, outputs):
        return modules.MLP(inputs, outputs, num_cells=[HIDDEN, HIDDEN], activation_class=nn.ReLU)

    box, choice = data.Bounded(-1, 1, (size,)), data.Categorical(size)
    value = modules.ValueOperator(mlp(inputs, 1), ["observation"])
    critic = modules.ValueOperator(mlp(inputs + size, 1), ["observation", "action"])
    each_q = TensorDictModule(mlp(inputs, size), ["observation"], ["action_value"])
    greedy = modules.QValueActor(mlp(inputs, size), in_keys=["observation"], spec=choice)
    plain = TensorDictModule(nn.Sequential(mlp(inputs, size), nn.Tanh()), ["observation"], ["action"])
    spread = TensorDictModule(
        nn.Sequential(mlp(inputs, 2 * size), NormalParamExtractor()), ["observation"], ["loc", "scale"]
    )
    squashed = modules.ProbabilisticActor(spread, ["loc", "scale"], spec=box, distribution_class=modules.TanhNormal)
    logits = TensorDictSequential(TensorDictModule(mlp(inputs, size), ["observation"], ["logits"]))
    categorical = modules.ProbabilisticActor(
        logits, ["logits"], distribution_class=torch.distributions.Categorical, return_log_prob=True
    )
    o = objectives
    return {
        "ppo": lambda: o.ClipPPOLoss(categorical, value),
        "a2c": lambda: o.A2CLoss(categorical, value),
        "reinforce": lambda: o.ReinforceLoss(categorical, value),
        "dqn": lambda: o.DQNLoss(greedy, action_space=choice),
        "discrete_sac": lambda: o.DiscreteSACLoss(categorical, each_q, action_space="categorical", num_actions=size),
        "sac": lambda: o.SACLoss(squashed, critic),
        "ddpg": lambda: o.DDPGLoss(plain, critic, delay_actor=True),
        "td3": lambda: o.TD3Loss(plain, critic, action_spec=box),
        "redq": lambda: o.REDQLoss(squashed, critic),
        "bc": lambda: o.BCLoss(plain, loss_function="l2"),
        "cql": lambda: o.CQLLoss(squashed, critic, num_random=4),
        "iql": lambda: o.IQLLoss(squashed, critic, value),
        "td3_bc": lambda: o.TD3BCLoss(plain, critic, action_spec=box),
    }[name]()


def their_update(name, run):
    """The loss, its gradient, Adam's step and the targets', on a batch that is already gathered."""
    loss, batch = their_loss(name, run.env.observations.size, run.env.actions.size), run.learner.batch()
    batch["next", "done"] = batch["next", "terminated"] | batch["next", "truncated"]
    for key in [*(("next", key) for key in ("reward", "terminated", "truncated", "done")), "advantage", "value_target"]:
        if batch.get(key, None) is not None:
            batch[key] = batch[key][:, None]
    if "log_prob" in batch:
        batch["action_log_prob"] = batch["log_prob"]
    optimizer = torch.optim.Adam(loss.parameters(), 1e-7, foreach=True)
    follower = None if name in ("ppo", "a2c", "reinforce", "bc") else objectives.SoftUpdate(loss, tau=0.005)

    def update():
        optimizer.zero_grad()
        sum(value for key, value in loss(batch.copy()).items() if key.startswith("loss")).backward()
        optimizer.step()
        if follower:
            follower.step()

    return update


def updates():
    for name in "ppo a2c reinforce dqn discrete_sac sac ddpg td3 redq bc cql iql td3_bc".split():  # noqa: SIM905
        with contextlib.ExitStack() as stack:
            run = workloads.trainer(f"algo={name}", CPU, stack)
            run.step()
            run.agent.algorithm.hp.lr.fill_(1e-7)
            forms = [part.eagerly for part in run.learner.parts], run.learner.accelerated()
            show(name, [lambda parts=parts: [part() for part in parts] for parts in forms], [their_update(name, run)])


def one_buffer(storage, sampler):
    ours = bench_replay.filled(storage, sampler, CPU)
    capacity, rows = ours.storage.capacity, workloads.transitions(ours.storage.capacity)
    kinds = {"tensor": data.LazyTensorStorage, "memmap": data.LazyMemmapStorage, "list": data.ListStorage}
    samplers = {
        "uniform": data.RandomSampler,
        "without_replacement": data.SamplerWithoutReplacement,
        "prioritized": lambda: data.PrioritizedSampler(capacity, 0.6, 0.4),
        "slices": lambda: data.SliceSampler(
            slice_len=8, end_key=("next", "truncated"), cache_values=True, truncated_key=None
        ),
    }
    theirs = data.ReplayBuffer(
        storage=kinds[storage](capacity), sampler=samplers[sampler](), batch_size=ours.batch_size
    )
    theirs.extend(rows)
    added, name = rows[: capacity // 10], f"{storage} {sampler}"
    show(f"sample {name}", [ours.sample], [theirs.sample])
    show(f"iterate {name}", *([lambda it=it: list(itertools.islice(it, 10))] for it in (ours, theirs)))
    show(f"populate {name}", *([lambda it=it: it.extend(added)] for it in (ours, theirs)))


def buffers():
    for storage, sampler in itertools.product(bench_replay.STORAGES, bench_replay.SAMPLERS):
        if (storage, sampler) != ("list", "slices"):  # TorchRL has no such pair
            try:
                one_buffer(storage, sampler)
            except RuntimeError as error:  # its prioritised sampler needs an extension built for this very torch
                print(f"{storage} {sampler}: {error}")


def keys(count):
    return TensorDict(observation=torch.randn(count, 8), action=torch.randint(4, (count,)), batch_size=[count])


def values(count):
    return TensorDict(value=torch.randn(count, 4), batch_size=[count])


def filled_map(count):
    """Functions that get, set and look up a different 1,000 keys each time, so that no cache holds them."""
    store, stored, new = rlrun.TensorDictMap(["observation", "action"]), keys(count), values(1000)
    store[stored] = values(count)
    batches = itertools.cycle([stored[index] for index in torch.randperm(count).split(1000)])
    return lambda: store[next(batches)], lambda: store.set(next(batches), new), lambda: store.contains(next(batches))


def one_map():
    stored, new = keys(10_000), values(1000)
    theirs = data.TensorDictMap.from_tensordict_pair(stored[:1000], new, ["observation", "action"], max_size=20_000)
    theirs[stored] = values(10_000)
    batches = itertools.cycle(stored.split(1000))
    peers = (
        lambda: theirs[next(batches).copy()],
        lambda: theirs.__setitem__(next(batches).copy(), new),
        lambda: theirs.contains(next(batches).copy()),
    )
    operations = ("get", "set", "contains")
    for name, ours, peer in zip(operations, filled_map(10_000), peers, strict=True):
        show(f"map {name}, 1,000 keys", [ours], [peer])

    def fill(store, parts=stored.split(1000)):  # noqa: B008
        for batch in parts:  # theirs writes into the keys
            store[batch if isinstance(store, rlrun.TensorDictMap) else batch.copy()] = new

    make = data.TensorDictMap.from_tensordict_pair
    show(
        "map: 10,000 new keys",
        [lambda: fill(rlrun.TensorDictMap(["observation", "action"]))],
        [lambda: fill(make(stored[:1000], new, ["observation", "action"], max_size=20_000))],
    )
    for name, *pair in zip(operations, filled_map(100_000), filled_map(1_000_000), strict=True):
        small, large = seconds(*pair)
        print(
            f"map {name}: {small * 1e6:.0f} ns a key at 100,000, {large * 1e6:.0f} at a million: {large / small:.2f}x"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.getLogger("torchrl").setLevel(logging.ERROR)
    parts = {"estimators": estimators, "updates": updates, "buffers": buffers, "map": one_map}
    with tuned_process():
        for part in sys.argv[1:] or parts:
            parts[part]()
