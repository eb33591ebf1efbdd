"""The settings that algorithms share: four families of them, and single settings that an algorithm lists by name.

Each setting's line of help is the text in its `Annotated` type, here or in its algorithm's file. `make docs` copies
these lines into the pages of docs/algorithms/.
"""

from typing import Annotated, Literal

from pydantic import Field

from rlrun.config.checking import Fraction, NonNegative, NonNegativeInt, Number, Positive, PositiveInt, settings


@settings
class AlgorithmSettings:
    lr: Annotated[Positive, "Adam's learning rate"]
    gamma: Annotated[Fraction, "The discount factor"]
    hidden: Annotated[tuple[PositiveInt, ...], "The widths of the hidden layers"]
    batch_size: Annotated[PositiveInt, "The size of the batch in one gradient step"]
    rollout_steps: Annotated[PositiveInt, "Steps that each environment takes in one rollout"]


@settings
class OnPolicySettings(AlgorithmSettings):
    """Each rollout is shuffled into batches `epochs` times, and then dropped."""

    epochs: Annotated[PositiveInt, "Passes over each rollout"]


@settings
class ReplaySettings(AlgorithmSettings):
    """Rollouts go to a replay buffer."""

    gradient_steps: Annotated[PositiveInt, "Gradient steps after each rollout"]
    warmup_frames: Annotated[NonNegativeInt, "Frames of uniform random actions before the first gradient step"]
    buffer_size: Annotated[PositiveInt, "Transitions that the replay buffer holds"]
    n_step: Annotated[PositiveInt, "Rewards summed before bootstrapping"]
    storage: Annotated[Literal["tensor", "memmap", "list"], "Where the replay buffer keeps its transitions"]
    storage_dir: Annotated[str | None, "The folder for memmap storage; null for the temporary folder"]
    sampler: Annotated[Literal["uniform", "without_replacement", "prioritized", "slices"], "How batches are drawn"]
    priority_exponent: Annotated[Fraction, "Prioritised replay's alpha: at 0 the draws are uniform"]
    importance_exponent: Annotated[Fraction, "Prioritised replay's beta at the start. It rises to 1 over the budget"]
    slice_steps: Annotated[PositiveInt, "Consecutive steps in a slice, with sampler=slices"]


@settings
class OfflineSettings(AlgorithmSettings):
    """Batches are drawn from a dataset."""

    rollout_steps: Annotated[PositiveInt, "Ignored: there are no rollouts"] = 1


@settings
class FineTuningSettings(AlgorithmSettings):
    """Batches are drawn from a dataset at first, and then from a replay buffer of whole episodes."""

    gradient_steps: Annotated[PositiveInt, "Gradient steps after each rollout"]
    buffer_size: Annotated[PositiveInt, "Transitions that the replay buffer holds"]


AnnealLr = Annotated[bool, "Whether the learning rate falls linearly to 0 over the budget"]
MaxGradNorm = Annotated[Positive, "A gradient with a larger norm is scaled down to this one"]

EntropyWeight = Annotated[NonNegative, "The weight of the entropy bonus in the loss"]
ValueWeight = Annotated[NonNegative, "The weight of the value's squared error in the loss"]
GaeLambda = Annotated[Fraction, "The lambda of GAE: 0 gives one-step returns, and 1 sums to the rollout's end"]

Tau = Annotated[Fraction, "The fraction of the way that a target network moves to its online network in one update"]
CriticHidden = Annotated[tuple[PositiveInt, ...] | None, "The widths of the critics' layers; null for those of hidden"]
PolicyDelay = Annotated[PositiveInt, "Critic steps for each step of the actor"]
ExplorationNoise = Annotated[NonNegative, "The standard deviation of the noise added to an action while exploring"]
TargetNoise = Annotated[NonNegative, "The standard deviation of the noise added to the target's action"]
TargetNoiseClip = Annotated[NonNegative, "The largest size of the noise added to the target's action"]

InitialAlpha = Annotated[Positive, "The first value of alpha, the learned temperature"]
TargetEntropy = Annotated[Number | None, "The entropy to tune alpha for; null for minus the action's dimensions"]
FixedAlpha = Annotated[NonNegative | None, "A constant temperature, in place of a learned one; null to learn it"]

Clip = Annotated[Positive, "The surrogate clips the probability ratio to 1 plus or minus this"]
Double = Annotated[bool, "Double Q-learning: the online network picks the action that the target network values"]
EpsilonStart = Annotated[Fraction, "The chance of a random action at the start"]
EpsilonEnd = Annotated[Fraction, "The chance of a random action after epsilon has finished falling"]
EpsilonFraction = Annotated[Positive, "The fraction of train.frames over which epsilon falls"]
TargetEntropyShare = Annotated[Fraction, "The target entropy, as a fraction of a uniform policy's"]

ShareParameters = Annotated[bool, "Whether all agents use the same networks"]
AgentIds = Annotated[bool, "Whether shared networks are told which agent they serve"]
CentralizedCritic = Annotated[bool, "Whether a critic sees the whole team, and not only its own agent"]
Cooperative = Annotated[bool, "Whether an actor maximises the mean of all centralised critics, or only its own"]

Blocks = Annotated[tuple[PositiveInt, ...], "One entry for each transformer block. The first is the tokens' width"]
Context = Annotated[PositiveInt, "Steps in the window that the transformer reads. batch_size counts such windows"]
Heads = Annotated[PositiveInt, "Attention heads in each block"]

Memory = Annotated[Literal["none", "gru", "lstm"], "The recurrent network in front of the hidden layers"]
MemorySize = Annotated[PositiveInt, "With memory: the recurrent network's width"]
SequenceSteps = Annotated[
    Annotated[PositiveInt, Field(ge=2, le=256)] | None,
    "With memory: the steps that a gradient goes back through; null for the most that fit, up to 16",
]
