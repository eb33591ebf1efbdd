"""Merge three rollouts of Brax's ant into a tree: python examples/ant_forest.py ant.svg"""

import sys

import torch

import rlrun

source = torch.Generator().manual_seed(0)


def flail(present):
    return torch.rand(1, 8, generator=source) * 2 - 1


with rlrun.make_env("env=brax_ant", "env.kwargs.backend=spring") as env:
    at_reset = env.state()
    opening = env.rollout(3, flail)
    at_step_3 = env.state()
    first = torch.cat([opening, env.rollout(3, flail)])
    second = env.rollout(6, flail, state=at_reset)
    third = env.rollout(6, flail, state=at_step_3)

forest = rlrun.Forest()
for label, rollout in {"first": first, "second": second, "third": third}.items():
    forest.extend(rollout, label)

tree = forest.get_tree(first[0])
rlrun.plot_tree(tree, sys.argv[1], "Brax ant")
print(f"{len(forest)} steps, which branch at {[node.depth for node in tree.walk() if len(node.children) > 1]}")
