"""Read `env.transforms`: a list of names, and of {name: value} pairs."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import Field, TypeAdapter, ValidationError

from rlrun.config.checking import Positive, PositiveInt
from rlrun.errors import unknown
from rlrun.shapes import MIN_IMAGE_SIDE

_Side = Annotated[PositiveInt, Field(ge=MIN_IMAGE_SIDE)]


class _Kind(NamedTuple):
    signals: tuple[str, ...]
    stage: int  # wrappers run inside the environment, and normalisers inside the agent
    value: Any = None
    example: str = ""


_KINDS = {
    "wrapper": _Kind(("observation", "reward"), 0, str, "{wrapper: my_package.MyWrapper, its_argument: 1}"),
    "resize": _Kind(("observation",), 1, tuple[_Side, _Side], f"{{resize: [84, 84]}}, each at least {MIN_IMAGE_SIDE}"),
    "grayscale": _Kind(("observation",), 1),
    "frame_stack": _Kind(("observation",), 1, PositiveInt, "{frame_stack: 4}"),
    "clip_observations": _Kind(("observation",), 1, Positive, "{clip_observations: 10}"),
    "clip_rewards": _Kind(("reward",), 1, Positive, "{clip_rewards: 1}"),
    "step_limit": _Kind((), 1, PositiveInt, "{step_limit: 200}"),
    "normalize_observations": _Kind(("observation",), 2),
    "normalize_rewards": _Kind(("reward",), 2),
}


class TransformSpec(NamedTuple):
    name: str
    value: Any
    kwargs: dict[str, Any]  # a wrapper's


def read_transforms(items: Sequence[Any]) -> list[TransformSpec]:
    """Raises ValueError, with the reason, for an item or an order that cannot be honoured."""
    listed = [_read(item) for item in items]
    for position, later in enumerate(listed):
        for earlier in listed[:position]:
            first, second = _KINDS[earlier.name], _KINDS[later.name]
            if first.stage > second.stage and set(first.signals) & set(second.signals):
                raise ValueError(
                    f"{later.name} should come before {earlier.name}: wrappers run first, and normalisers, which "
                    "clip to 10 themselves, run last"
                )
    return listed


def _read(item: Any) -> TransformSpec:
    fields = {item: None} if isinstance(item, str) else dict(item) if isinstance(item, dict) else {}
    if "wrapper" not in fields and len(fields) != 1:
        raise ValueError(f"{item!r} should be a name, or one {{name: value}} pair")
    name = "wrapper" if "wrapper" in fields else next(iter(fields))
    if name not in _KINDS:
        raise ValueError(str(unknown("transform", str(name), _KINDS)).removesuffix("."))
    try:
        return TransformSpec(name, TypeAdapter(_KINDS[name].value).validate_python(fields.pop(name)), fields)
    except ValidationError:
        raise ValueError(f"write {name} as {_KINDS[name].example or 'its name alone'}") from None
