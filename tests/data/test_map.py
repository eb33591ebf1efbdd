import subprocess
import sys
from fractions import Fraction
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from tensordict import TensorDict

from rlrun import BitsHash, ExactHash, ProjectionHash, TensorDictMap, UsageError
from rlrun.data import code_table

KEYS = [("state", "x"), "action"]
PAIRS = st.tuples(st.sampled_from([0.0, -0.0, 1.0, -1.0, 1e-40, 0.1, float("inf")]), st.integers(-3, 12))
BATCHES = st.sampled_from([(), (0,), (1,), (7,), (2, 3), (2, 1, 4), (40,)]).flatmap(
    lambda shape: st.tuples(st.just(shape), st.lists(PAIRS, min_size=int(np.prod(shape)), max_size=int(np.prod(shape))))
)


def keys_of(shape, pairs):
    x = torch.tensor([[x, 2.0] for x, _ in pairs], dtype=torch.float64).reshape(*shape, 2)
    action = torch.tensor([action for _, action in pairs], dtype=torch.int16).reshape(shape)
    return TensorDict({"state": {"x": x}, "action": action, "ignored": torch.rand(shape)}, shape)


def flat(*values):
    return TensorDict(x=torch.tensor(values), batch_size=[len(values)])


@pytest.mark.parametrize("collide", [False, True])
@pytest.mark.parametrize("kind", ["tensordict", "tensor", "list"])
@given(st.lists(st.tuples(BATCHES, BATCHES), max_size=6))
def test_it_behaves_as_a_dict_does(kind, collide, steps):
    default = {"tensordict": TensorDict({"a": {"b": torch.tensor(-1)}}), "tensor": torch.tensor(-1), "list": -1}[kind]
    store, plain = TensorDictMap(KEYS, default=default), {}
    digests = (lambda words: np.zeros(len(words), np.uint64)) if collide else code_table.digests
    with mock.patch.object(code_table, "digests", digests):
        for number, ((shape, pairs), (asked_shape, asked)) in enumerate(steps):
            values = (100 * number + torch.arange(len(pairs))).reshape(shape)
            listed = values.flatten().tolist() if shape else values.item()
            given = {"tensordict": TensorDict({"a": {"b": values}}, shape), "tensor": values, "list": listed}[kind]
            store[keys_of(shape, pairs)] = given
            plain.update(zip(pairs, values.flatten().tolist(), strict=True))

            keys = keys_of(asked_shape, asked)
            found, held = store[keys], store.contains(keys)
            found = (
                found["a", "b"]
                if kind == "tensordict"
                else torch.as_tensor(found).reshape(asked_shape)
                if kind == "list"
                else found
            )
            assert found.shape == held.shape == asked_shape and len(store) == len(plain)
            assert found.flatten().tolist() == [plain.get(pair, -1) for pair in asked]
            assert held.flatten().tolist() == [pair in plain for pair in asked]


def test_it_grows_and_a_missing_key_is_named():
    store, keys = TensorDictMap("x"), TensorDict(x=torch.arange(50_000), batch_size=[50_000])
    for part in keys.split(3000):
        store[part] = part["x"] * 2
    assert store[keys].equal(keys["x"] * 2) and keys[7] in store
    with pytest.raises(KeyError, match=r"1 of 2 keys are missing, the first at \[1\]"):
        store[flat(3, -3)]
    assert store.get(flat(3, -3), default=9).tolist() == [6, 9]


def test_values_are_copied_and_a_list_holds_anything():
    store, values = TensorDictMap("x"), torch.ones(2)
    store[flat(1, 2)] = values
    values += 1
    store[flat(1, 2)].zero_()
    assert store[flat(1, 2)].tolist() == [1, 1]
    anything = TensorDictMap("x")
    anything[flat(1, 2, 3)] = ["text", None, TensorDict(a=torch.ones(5))]
    anything[flat(4)] = TensorDict(a=torch.ones(1, 2), note="kept", batch_size=[1])
    assert anything[flat(2, 1)] == [None, "text"] and anything[flat(4)[0]]["note"] == "kept"


@pytest.mark.parametrize(
    ("keys", "values"),
    [
        (flat(5.0), torch.ones(1)),
        (TensorDict(y=torch.tensor([5]), batch_size=[1]), torch.ones(1)),
        (flat(5), torch.ones(2)),
        (flat(5), torch.ones(1, 3)),
        (flat(5), torch.ones(1, dtype=torch.int64)),
        (flat(5), ["text"]),
    ],
)
def test_what_does_not_fit_is_refused_and_changes_nothing(keys, values):
    store = TensorDictMap("x")
    store[flat(1)] = torch.ones(1)
    with pytest.raises(UsageError):
        store[keys] = values
    assert len(store) == 1


def test_any_value_but_zero_is_a_set_bit_however_many_there_are():
    store, bits = TensorDictMap("x", BitsHash()), torch.eye(130)
    store[TensorDict(x=bits, batch_size=[130])] = torch.arange(130)
    for same in (bits * -0.25, bits.bool(), bits.long() * 256):
        assert store[TensorDict(x=same, batch_size=[130])].tolist() == list(range(130))


def test_a_projection_joins_near_states_and_parts_far_ones_and_other_actions():
    rng = torch.Generator().manual_seed(0)
    states, shift = torch.randn(2, 1000, 6, generator=rng)
    store = TensorDictMap(["x", "action"], ProjectionHash(width=0.5))

    def keys(x, action=0):
        return TensorDict(x=x, action=torch.full((1000,), action), batch_size=[1000])

    store[keys(states)] = torch.arange(1000)
    assert len(store) == 1000 and store.contains(keys(states + 1e-3 * shift)).float().mean() > 0.95
    assert store.contains(keys(states + shift)).sum() < 5 and not store.contains(keys(states, 1)).any()


def test_a_saved_map_finds_its_keys_in_another_process():
    keys = TensorDict(x=torch.eye(3), batch_size=[3])
    for number, hash in enumerate([ExactHash(), BitsHash(), ProjectionHash(0.3, 5, seed=7)]):
        store = TensorDictMap("x", hash, default=TensorDict(v=torch.tensor(-1)))
        store[keys[:2]] = TensorDict(v=torch.arange(2), batch_size=[2])
        store.save(f"{number}.pt")
    program = (
        "import rlrun, torch, tensordict; keys = tensordict.TensorDict(x=torch.eye(3), batch_size=[3])\n"
        "print([rlrun.TensorDictMap.load(f'{n}.pt')[keys]['v'].tolist() for n in range(3)])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == f"{[[0, 1, -1]] * 3}\n"


def test_loading_runs_no_code_unasked_and_names_damage():
    store = TensorDictMap("x")
    store[flat(1)] = [Fraction(1, 3)]
    store.save("map.pt")
    with pytest.raises(UsageError, match="allow_pickle"):
        TensorDictMap.load("map.pt")
    assert TensorDictMap.load("map.pt", allow_pickle=True)[flat(1)] == [Fraction(1, 3)]
    Path("map.pt").write_bytes(Path("map.pt").read_bytes()[:200])
    with pytest.raises(UsageError, match="Cannot read a map"):
        TensorDictMap.load("map.pt")
