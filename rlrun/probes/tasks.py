"""The two kinds of task that the probe environment plays. It is handed one as JSON."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rlrun.probes.options import Actions

# Rewards for continuous actions are larger, so that they outweigh the entropy bonus that SAC starts with.
REWARD_SCALE = {"discrete": 1.0, "continuous": 4.0}


@dataclass(frozen=True, kw_only=True)
class Bandit:
    """Episodes of one step. The observation is the one-hot index of a row of `table`.

    With discrete actions, the row holds each action's reward. With continuous ones it holds the best action, and the
    reward is `best - sum(weights * |action - row| ** power)`.
    """

    table: Sequence[Sequence[float]]
    low: Sequence[float] = ()  # empty for discrete actions
    high: Sequence[float] = ()
    weights: Sequence[float] = ()
    power: int = 1
    best: float = 0.0

    @property
    def action_size(self) -> int:
        return len(self.low) or 1

    def to_json(self) -> dict[str, Any]:
        sizes = {"features": len(self.table) + 1, "choices": 0 if self.low else len(self.table[0]), "time_limit": 10}
        return dataclasses.asdict(self) | sizes | {"ignores_seed": False}


@dataclass(frozen=True)
class Step:
    """One step of an episode of `Choices`."""

    name: str  # steps of one name look alike
    shows: int = 1  # 1: the observation shows the side; -1: the other side; 0: it looks like side -1, whichever it is
    asks: str | None = None  # the question that the action answers; at any other step the action does nothing
    pays: float = 0.0  # the reward is `pays * side + bonus`, after the answer, plus normal noise
    bonus: float = 0.0
    noise: float = 0.0


def ask(question: str, pays: float, bonus: float = 0.0) -> Step:
    return Step(question, asks=question, pays=pays, bonus=bonus)


END = Step("end", shows=0)


@dataclass(frozen=True)
class Episode:
    steps: Sequence[Step]
    last: Step = END  # the last observation
    terminated: bool = True
    truncated: bool = False
    then: "Episode | None" = None  # the next episode, which inherits the side


@dataclass(frozen=True, kw_only=True)
class Choices:
    """Episodes that are drawn at random, in which a learner chooses between two sides.

    An episode starts on side -1 or 1, at random. An action counts as -1 or 1, and at a step that asks, the side is
    multiplied by it. So each question comes in two mirror images, and a liking for one action favours neither answer.

    A continuous action is anywhere from -1 to 1, and so is the side after it. Observations and rewards are then blends
    of the two sides', which gives a critic a slope to follow, with no noise.

    Both answers lead to equally many steps, so a bonus for each step, such as SAC's entropy, favours neither.
    """

    actions: Actions
    episodes: Sequence[Episode]
    time_limit: int = 10  # of the environment's spec; an episode that is truncated has this many steps
    ignores_seed: bool = False  # whether every seed gets the same episodes
    action_size = 1

    @property
    def _steps(self) -> list[Step]:
        episodes = [it for episode in self.episodes for it in (episode, episode.then) if it]
        return [step for episode in episodes for step in (*episode.steps, episode.last)]

    @property
    def questions(self) -> list[str]:
        return list(dict.fromkeys(step.asks for step in self._steps if step.asks))

    def to_json(self) -> dict[str, Any]:
        names, questions = list(dict.fromkeys(step.name for step in self._steps)), self.questions

        def step(it: Step) -> dict[str, Any]:
            question = questions.index(it.asks) if it.asks else -1
            return vars(it) | {"feature": 2 * names.index(it.name), "question": question}

        def episode(it: Episode) -> dict[str, Any]:
            blends = not any(step.asks for step in it.steps) and it.then is None
            parts = {"steps": list(map(step, it.steps)), "last": step(it.last), "then": it.then and episode(it.then)}
            return vars(it) | parts | {"blends": blends}

        return {
            "episodes": list(map(episode, self.episodes)),
            "features": 2 * len(names),
            "choices": 2 if self.actions == "discrete" else 0,
            "low": [-1],
            "high": [1],
            "scale": REWARD_SCALE[self.actions],
            "time_limit": self.time_limit,
            "ignores_seed": self.ignores_seed,
        }


Task = Bandit | Choices
