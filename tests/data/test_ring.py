import torch
from hypothesis import given
from hypothesis import strategies as st
from tensordict import TensorDict

from rlrun.data.ring import Ring


@given(st.integers(1, 4), st.integers(1, 3), st.integers(0, 9), st.integers(1, 12))
def test_a_ring_holds_exactly_the_latest_rows(steps, envs, spare, appends):
    count = steps * envs
    source = TensorDict({"a": torch.zeros(steps, envs), "next": {"b": torch.zeros(steps, envs, 2)}}, [steps, envs])
    ring = Ring(source, count + spare, torch.device("cpu"))
    for turn in range(appends):
        source["a"].copy_(torch.arange(count).view(steps, envs) + turn * count)
        source["next", "b"].copy_(-source["a"][..., None])
        ring.append()
    held = ring.rows[: ring.size]
    assert sorted(held["a"].tolist()) == list(range(appends * count))[-ring.capacity :]
    assert torch.equal(held["next", "b"][:, 1], -held["a"])
