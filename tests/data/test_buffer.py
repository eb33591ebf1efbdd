import numpy as np
import psutil
import pytest
import torch
from hypothesis import given, strategies as st
from scipy.stats import chisquare
from tensordict import TensorDict

from rlrun.data.buffer import ReplayBuffer
from rlrun.data.samplers import PrioritizedSampler, SliceSampler, UniformSampler, WithoutReplacementSampler
from rlrun.data.storage import ListStorage, MemmapStorage, TensorStorage
from rlrun.data.sum_tree import SumTree
from rlrun.errors import UsageError
from rlrun.runs import memory

STORAGES = pytest.mark.parametrize("storage", [TensorStorage, MemmapStorage, ListStorage])


def rows(start, stop, ends=()):
    """Row n holds n."""
    number = torch.arange(start, stop)
    flags = {"terminated": torch.isin(number, torch.tensor(ends)), "truncated": torch.zeros_like(number).bool()}
    return TensorDict(n=number, next={"pair": torch.stack([number, -number], 1), **flags}, batch_size=[stop - start])


def filled(sampler, count=25, capacity=10, storage=TensorStorage, **options):
    buffer = ReplayBuffer(storage(capacity), sampler, **options)
    buffer.extend(rows(0, count))
    return buffer


def assert_frequencies(drawn, shares):
    counts = np.array([(drawn == number).sum() for number in shares])
    assert counts.sum() == drawn.numel()
    assert chisquare(counts, np.array(list(shares.values())) / sum(shares.values()) * counts.sum()).pvalue > 1e-3


@STORAGES
@given(st.integers(1, 12), st.lists(st.integers(1, 15), min_size=1, max_size=5))
def test_a_storage_keeps_the_latest_rows_in_place(storage, capacity, counts):
    stored, total = storage(capacity), 0
    for count in counts:
        stored.extend(rows(total, total := total + count))
        kept = torch.arange(max(0, total - capacity), total)
        assert len(stored) == len(kept)
        assert stored[kept % capacity]["n"].tolist() == kept.tolist()
        assert stored.column(("next", "pair"), (kept % capacity)[None])[0, :, 1].tolist() == (-kept).tolist()


@STORAGES
def test_a_feeder_copies_its_source_across_the_wrap(storage):
    stored, source = storage(7), rows(0, 3)
    stored.reserve(source)
    feed = stored.feeder(source)
    for start in range(0, 12, 3):
        source.update_(rows(start, start + 3))
        feed()
    assert stored[torch.arange(7)]["n"].tolist() == [7, 8, 9, 10, 11, 5, 6]


@STORAGES
@pytest.mark.parametrize("count", [6, 25])
def test_uniform_sampling_covers_what_is_stored_evenly(storage, count):
    drawn = filled(UniformSampler(), count, storage=storage).sample(1500)["n"]
    assert_frequencies(drawn, dict.fromkeys(range(max(0, count - 10), count), 1))


def test_without_replacement_every_row_comes_once_a_pass():
    buffer = filled(WithoutReplacementSampler(), batch_size=4)
    passes = [torch.cat([batch["n"] for batch in buffer]).tolist() for _ in range(2)]
    assert sorted(passes[0]) == sorted(passes[1]) == list(range(15, 25))
    assert passes[0] != passes[1]
    assert torch.cat([buffer.sample(3)["n"] for _ in range(10)]).bincount()[15:].tolist() == [3] * 10
    assert_frequencies(torch.stack([buffer.sample(10)["n"][0] for _ in range(500)]), dict.fromkeys(range(15, 25), 1))


def test_a_pass_skips_rows_that_were_overwritten_meanwhile():
    buffer = filled(WithoutReplacementSampler(), 10)
    first = set(buffer.sample(2)["n"].tolist())
    buffer.extend(rows(10, 15))
    left = set(range(5, 10)) - first
    assert set(buffer.sample(len(left))["n"].tolist()) == left


def test_prioritised_sampling_follows_priorities_and_weights_undo_it():
    buffer = filled(PrioritizedSampler(alpha=0.5, beta=1.0, floor=0), 10)
    buffer.update_priority(torch.arange(10), (torch.arange(10.0) + 1) ** 2)
    assert_frequencies(torch.cat([buffer.sample(2)["n"] for _ in range(1000)]), {n: n + 1 for n in range(10)})
    buffer.extend(rows(10, 12))  # they replace rows 0 and 1, at the highest priority
    batch = buffer.sample(4000)
    assert_frequencies(batch["n"], {n: min(n + 1, 10) for n in range(2, 12)})
    torch.testing.assert_close(batch["weight"], 3 / (batch["n"] + 1).clamp(max=10))
    assert torch.equal(batch["index"], batch["n"] % 10)


@given(st.integers(1, 3000), st.integers(0, 99))
def test_the_sum_tree_finds_what_a_running_sum_does(size, seed):
    rng, tree, weights = np.random.default_rng(seed), SumTree(size), np.zeros(size)
    for _ in range(3):
        index = np.unique(rng.integers(size, size=40))
        weights[index] = rng.integers(1, 9, len(index))
        tree.set(index, weights[index])
    shares = rng.random(50)
    assert (tree.find(shares) == np.searchsorted(weights.cumsum(), shares * weights.sum(), "right")).all()
    assert tree.find(np.array([0.0, 1.0])).tolist() == np.flatnonzero(weights)[[0, -1]].tolist()


@STORAGES
def test_slices_stay_in_one_episode_and_one_stream_and_never_cross_the_write_head(storage):
    buffer = ReplayBuffer(storage(21), SliceSampler(3), streams=2)
    buffer.extend(rows(0, 30, ends=(14, 21)).view(15, 2))  # it keeps rows 9 to 29
    batch = buffer.sample(1800)
    assert batch.shape == (600, 3) and batch["mask"].all()
    assert (batch["n"].diff() == 2).all()
    assert_frequencies(batch["n"][:, 0], dict.fromkeys(set(range(9, 26)) - {12, 14, 19, 21}, 1))


def test_rare_slices_are_found_and_short_ones_are_masked_or_refused():
    ends = [n for n in range(400) if n not in (100, 101)]
    buffers = [ReplayBuffer(TensorStorage(400), SliceSampler(*way)) for way in ((3,), (4, False), (4,))]
    for buffer in buffers:
        buffer.extend(rows(0, 400, ends))
    assert buffers[0].sample(6)["n"].tolist() == [[100, 101, 102]] * 2
    batch = buffers[1].sample(12_000)
    longest = batch[batch["n"][:, 0] == 100][0]
    assert (longest["n"].tolist(), longest["mask"].tolist()) == ([100, 101, 102, 102], [True, True, True, False])
    with pytest.raises(UsageError, match="No stored episode has 4 steps"):
        buffers[2].sample(4)


def test_a_list_holds_anything():
    buffer = ReplayBuffer(ListStorage(2), WithoutReplacementSampler())
    buffer.extend(["dropped", "text", {"a": 1}])
    assert sorted(map(str, buffer.sample(2))) == ["text", "{'a': 1}"]


def test_a_memory_map_is_a_file_that_leaves_nothing_behind(tmp_path):
    buffer = filled(UniformSampler(), storage=lambda capacity: MemmapStorage(capacity, tmp_path))
    assert any(mapping.path.startswith(str(tmp_path)) for mapping in psutil.Process().memory_maps())
    assert len(buffer) == 10 and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: filled(None, capacity=10**15), r"needs 26,000,000.0 GB.*MemmapStorage"),
        (lambda: filled(None, capacity=10**15, storage=MemmapStorage), r"26,000,000.0 GB, and .* free"),
        (lambda: filled(None, storage=lambda capacity: MemmapStorage(capacity, "nowhere")), "does not exist"),
        (lambda: ReplayBuffer(TensorStorage(4)).sample(), "empty"),
        (lambda: filled(None).extend(rows(0, 2).exclude("n")), "stored ones have"),
        (lambda: ReplayBuffer(filled(None).storage), "needs an empty storage"),
        (lambda: filled(None).extend(["text"]), "ListStorage"),
        (lambda: filled(SliceSampler(3)).sample(8), "whole number of slices"),
        (lambda: filled(SliceSampler(3)).extend(rows(0, 4).view(2, 2)), "streams=1"),
        (lambda: filled(None).update_priority(torch.zeros(1).long(), torch.ones(1)), "PrioritizedSampler"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(UsageError, match=message):
        mistake()


def test_a_slurm_jobs_memory_is_the_limit(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "100")
    assert memory.memory_limit() == 100 * 2**20


@pytest.mark.parametrize(
    "make", [UniformSampler, WithoutReplacementSampler, PrioritizedSampler, lambda: SliceSampler(2)]
)
def test_a_sampler_takes_its_generator_as_rng_or_by_the_older_name_source(make):
    def drawn(keyword):
        sampler, generator = filled(make()).sampler, {keyword: np.random.default_rng(0)}
        if isinstance(sampler, WithoutReplacementSampler):
            sampler.begin_pass(**generator)
        return sampler.draw(**generator, batch_size=8).rows.tolist()

    assert drawn("source") == drawn("rng")
