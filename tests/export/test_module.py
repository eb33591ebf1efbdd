"""Whole policies, checked as torch modules before they are exported."""

import pytest

from rlrun.runs.folder import RunFolder
from tests.export.toys import checked_module, lively, random_env
from tests.support.program import CHECKOUT
from tests.support.training import toy


def shapes(ports):
    return {port.name: port.shape for port in ports}


@pytest.mark.parametrize(
    ("overrides", "inputs", "outputs"),
    [
        (
            [*random_env(observations="nested", actions="tuple"), "algo.memory=gru"],
            {"action": (), "arm.joints.0": (3,), "arm.joints.1": (2, 2), "cat": (2,), "state": (2, 3), "state_": (8,)},
            {"action.0": (), "action.1.a": (2,), "next_state": (8,)},
        ),
        (
            [*toy("Spot", side=12, in_dict=True), "env.normalize_observations=true"],
            {"a": (), "image": (12, 12, 3), "z": (1,)},
            {"action": ()},
        ),
        (toy("Doors", source="observation"), {"action_mask": (5,), "noise": (2,)}, {"action": ()}),
        (toy("Doors", source="method"), {"observation": (2,), "action_mask": (5,)}, {"action": ()}),
        ([*toy("Doors", strict=False), "env.action_mask=false"], {"observation": (2,)}, {"action": ()}),
        (
            random_env(actions="from_five", mask=3, other_mask=True),
            {"action_mask": (3,), "x": (3,), "action_mask_": (3,)},
            {"action": ()},
        ),
    ],
    ids=[
        "names that clash",
        "image in a Dict",
        "mask in a Dict",
        "mask of a method",
        "mask ignored",
        "two masks that differ",
    ],
)
def test_inputs_and_outputs_follow_the_environment(overrides, inputs, outputs):
    interface, checked = checked_module(lively("ppo", *overrides))
    assert (shapes(interface.inputs), shapes(interface.outputs), checked.near_ties) == (inputs, outputs, 0)


def test_a_stored_dt_takes_its_last_reward_and_its_context():
    interface, checked = checked_module(RunFolder(CHECKOUT / "tests/fixtures/format1/algorithms/dt/finished"))
    assert shapes(interface.inputs) == {"observation": (3,), "last_reward": (), "state": (78,)}
    assert checked.max_difference < 1e-5
