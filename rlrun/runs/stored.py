"""Store a dataclass as JSON with a format number, and load it. Pydantic's import would slow `status` down."""

import dataclasses
import functools
import types
import typing
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from rlrun.runs.files import DamagedError, read_if_present, write_json

T = TypeVar("T")

_IN_JSON: dict[Any, tuple[type, ...]] = {float: (float, int), tuple: (list,), Mapping: (dict,), Literal: (str,)}


def dump(file: Path, format: int, value: Any, omit: Collection[str] = ()) -> None:
    fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(value) if each.name not in omit}
    write_json(file, {"format": format, **fields})


def load(cls: type[T], file: Path | str, newest_format: int, **given: Any) -> T | None:
    """None if there is no such file. Raises `DamagedError` if its values do not fit `cls`."""
    stored = read_if_present(file, newest_format)
    return None if stored is None else from_stored(cls, stored, file, **given)


@functools.cache
def _kinds(cls: Any) -> dict[str, tuple[tuple[type, ...], tuple[Any, ...]]]:
    """For each field, the types that JSON may give for it and, for a `Literal`, its values."""
    kinds: dict[str, Any] = {}
    for field in dataclasses.fields(cls):
        options = typing.get_args(field.type) if isinstance(field.type, types.UnionType) else [field.type]
        outer = [typing.get_origin(option) or option for option in options]
        allowed = tuple(kind for each in outer for kind in _IN_JSON.get(each, (each,)))
        kinds[field.name] = allowed, typing.get_args(field.type) if outer == [Literal] else ()
    return kinds


def from_stored(cls: type[T], stored: Mapping[str, Any], file: Path | str, **given: Any) -> T:
    """Keys that `cls` lacks or that are `given` are ignored, and the items of a list or a mapping are not looked at."""
    values = {}
    for name, (allowed, choices) in _kinds(cls).items():  # type: ignore[arg-type]
        if name in stored and name not in given:
            values[name] = value = stored[name]
            if not isinstance(value, allowed) or (choices and value not in choices):
                raise DamagedError(f"{file} is damaged: {name} cannot be {value!r:.40}.")
    try:
        return cls(**values | given)
    except TypeError as error:
        raise DamagedError(f"{file} is incomplete: {str(error).partition('() ')[2]}.") from None
