"""The settings that algorithms share: four families of them, and single settings that an algorithm lists by name.

Each setting's line of help is the text in its `Annotated` type, here or in its algorithm's file. A test holds the
tables of docs/algorithms/README.md to these lines.
"""

from typing import Annotated, Literal

from pydantic import Field

from rlrun.config.checking import Fraction, NonNegative, NonNegativeInt, Number, Positive, PositiveInt, settings


@settings
class AlgorithmSettings:
    lr: Annotated[Positive, "Adam's learning rate"]
    gamma: Annotated[Fraction, "The discount. bc and dt use it only for env.normalize_rewards"]
    hidden: Annotated[tuple[PositiveInt, ...], "The widths of the hidden layers"]
    batch_size: Annotated[PositiveInt, "Rows in a gradient step"]
    rollout_steps: Annotated[PositiveInt, "Steps in each environment between two learning phases"]


@settings
class OnPolicySettings(AlgorithmSettings):
    """Each rollout is shuffled into batches `epochs` times, and then dropped."""

    epochs: Annotated[PositiveInt, "Passes over a rollout. Each leaves out a random remainder too small for a batch"]


@settings
class ReplaySettings(AlgorithmSettings):
    """Rollouts go to a replay buffer."""

    gradient_steps: Annotated[PositiveInt, "Gradient steps in a learning phase"]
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

    gradient_steps: Annotated[PositiveInt, "Gradient steps in a learning phase"]
    buffer_size: Annotated[PositiveInt, "Transitions that the replay buffer holds"]


AnnealLr = Annotated[bool, "Whether the learning rate falls linearly to 0 over the budget"]
MaxGradNorm = Annotated[Positive, "A gradient with a larger norm is scaled down to this one"]

EntropyWeight = Annotated[NonNegative, "The weight of the entropy bonus in the loss"]
ValueWeight = Annotated[NonNegative, "The weight of the value's squared error in the loss"]
GaeLambda = Annotated[Fraction, "The lambda of generalised advantages: 0 for one-step returns, 1 for whole ones"]

Tau = Annotated[Fraction, "The fraction of the way that a target network moves to its online network in one update"]
CriticHidden = Annotated[tuple[PositiveInt, ...] | None, "The widths of the critics' layers; null for those of hidden"]
PolicyDelay = Annotated[PositiveInt, "Critic steps for each step of the actor"]
ExplorationNoise = Annotated[NonNegative, "The standard deviation of the noise added to an action while exploring"]
TargetNoise = Annotated[NonNegative, "The standard deviation of the noise added to the target's action"]
TargetNoiseClip = Annotated[NonNegative, "The largest size of the noise added to the target's action"]

InitialAlpha = Annotated[Positive, "The learned temperature's first value"]
TargetEntropy = Annotated[Number | None, "The entropy that the temperature aims at; null for minus the action size"]
FixedAlpha = Annotated[NonNegative | None, "A constant temperature, in place of a learned one; null to learn it"]

Clip = Annotated[Positive, "The surrogate clips the probability ratio to 1 plus or minus this"]
Double = Annotated[bool, "Whether the online network chooses the action that the target network values"]
EpsilonStart = Annotated[Fraction, "The chance of a random action at the start"]
EpsilonEnd = Annotated[Fraction, "The chance of a random action once it has fallen"]
EpsilonFraction = Annotated[Positive, "The fraction of train.frames over which epsilon falls"]
TargetEntropyShare = Annotated[Fraction, "The target entropy, as a fraction of a uniform policy's"]

ShareParameters = Annotated[bool, "Whether all agents use the same networks"]
AgentIds = Annotated[bool, "Whether shared networks are told which agent they serve"]
CentralizedCritic = Annotated[bool, "Whether a critic sees the whole team, and not only its own agent"]
Cooperative = Annotated[bool, "Whether an actor climbs all agents' centralised critics, and not only its own"]

Blocks = Annotated[tuple[PositiveInt, ...], "A block for each: tokens have the first width, its MLP 4 times its own"]
Context = Annotated[PositiveInt, "Steps that the transformer reads. A row of a batch is such a window"]
Heads = Annotated[PositiveInt, "Attention heads in each block"]

Memory = Annotated[Literal["none", "gru", "lstm"], "The recurrent network in front of the hidden layers"]
MemorySize = Annotated[PositiveInt, "With memory: the recurrent network's width"]
SequenceSteps = Annotated[
    Annotated[PositiveInt, Field(ge=2, le=256)] | None,
    "With memory: the steps that a gradient goes back through; null for the most that fit, up to 16",
]
