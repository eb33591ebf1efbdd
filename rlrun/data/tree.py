"""A forest as seen from one state, with each unbranched stretch as one edge. Plain data, which `report/` draws."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True)
class Visits:
    count: int = 0
    total_return: float = 0.0

    @property
    def mean_return(self) -> float:
        return self.total_return / self.count if self.count else 0.0


@dataclass(eq=False)
class Tree:
    """A state, and the stretch that led to it. The figures are those of the stretch's first step.

    For the root, they are those of all the steps that leave it.
    """

    depth: int  # steps from the root
    steps: int  # in the stretch
    count: int
    mean_return: float
    by_label: dict[str, Visits] = field(default_factory=dict)
    repeats: bool = False  # the state is shown elsewhere, with its children: a cycle, or paths that meet again
    children: list["Tree"] = field(default_factory=list, repr=False)
    fetch_rollout: Callable[[], Any] = field(default=lambda: None, repr=False)

    @property
    def rollout(self) -> Any:
        """The stretch's transitions as first seen, a TensorDict [steps]. None for the root."""
        return self.fetch_rollout()

    def walk(self) -> Iterator["Tree"]:
        """This node and all below it, each before its children."""
        waiting = [self]
        while waiting:
            yield (node := waiting.pop())
            waiting += reversed(node.children)
