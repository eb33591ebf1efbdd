"""Read `key=value` arguments as people type them, and expand sweeps."""

import contextlib
import itertools
import json
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override, Quote, QuotedString, RangeSweep, Sweep, Transformer
from hydra.errors import HydraException

from rlrun.config.interpolations import reference_excess
from rlrun.config.limits import MAX_BYTES, MAX_CONFIG_VALUES, Extent
from rlrun.errors import UsageError

MAX_SWEEP_RUNS = 100_000

_SWEEP_FUNCTIONS = ("range(", "glob(", "choice(", "interval(", "tag(", "int(", "float(", "sort(", "shuffle(")
_SBATCH = "launcher.sbatch."
_SBATCH_LISTS = ("dependency", "exclude", "licenses", "mail-type", "nodelist", "prefer", "reservation", "export")
# Hydra would read `release=1.10` as the number 1.1, and refuse a path with a space or an accent.
TEXT_KEYS = frozenset(
    {"run_dir", "release", "case", "env.id", "dataset.id", "dataset.hash", "dataset.storage_dir"}
    | {f"logger.{key}" for key in ("project", "entity", "group")}
    | {f"launcher.{key}" for key in ("partition", "cpu_partition", "account", "qos", "constraint")}
    | {f"launcher.sbatch.{key}" for option in _SBATCH_LISTS for key in (option, option.replace("-", "_"))}
)


@dataclass(frozen=True)
class Assignment:
    """One argument: Hydra's prefix (`+`, `++`, `~` or none), the key, and the value as typed."""

    prefix: str
    key: str
    text: str

    def __str__(self) -> str:
        return f"~{self.key}" if self.prefix == "~" else f"{self.prefix}{self.key}={self.text}"

    @classmethod
    def parse(cls, argument: str) -> "Assignment":
        left, equals, text = argument.partition("=")
        key = left.lstrip("+~")
        prefix = left.removesuffix(key)
        if not key or not (equals or prefix == "~"):
            raise UsageError(
                f"{argument!r} is not an override. Write key=value with no spaces around '=', "
                "as in: algo=ppo env=cartpole seed=1"
            )
        if len(argument) > MAX_BYTES:
            raise UsageError(f"The override {argument[:60]}... is over {MAX_BYTES:,} characters, which is the limit.")
        parsed, levels = "" if key in TEXT_KEYS else text, 1 + key.count(".") + key.count("[")
        if excess := _extent(parsed).excess(MAX_CONFIG_VALUES, levels) or reference_excess(parsed):
            raise UsageError(f"The override {argument[:60]}... {excess}")
        return cls(prefix, key, text)

    def value(self) -> Any:
        """The one value that this assigns."""
        if self.key in TEXT_KEYS:
            if self.key.startswith(_SBATCH) and self.text == "false":
                return False
            return None if self.text == "null" else _unquote(self.text)
        parsed = self._by_hydra()
        if parsed is None or (parsed.is_sweep_override() and self.key.startswith(_SBATCH)):  # gres=gpu:1,disk:10
            return self.text
        if parsed.is_sweep_override():
            raise UsageError(f"{self} has several values. Sweep over them with -m, or write a list as [a,b].")
        return parsed.value()

    def choices(self, options_of: Callable[[str], list[str]]) -> list["Assignment"]:
        """One assignment for each value that this sweeps over."""
        if self.key in ("env.id", "dataset.id") and self.prefix != "~" and _unquote(self.text) == self.text:
            listed = re.fullmatch(r"choice\((.*)\)", self.text)
            texts = [text.strip() for text in listed[1].split(",")] if listed else self.text.split(",")
            return [Assignment(self.prefix, self.key, text) for text in texts]
        if self.prefix == "~" or self.key in TEXT_KEYS:
            return [self]  # a comma in a path or in a list of partitions is no sweep
        parsed = self._by_hydra()
        if parsed is None or not parsed.is_sweep_override():
            return [self]
        if isinstance(glob := parsed.value(), Glob):
            texts = glob.filter(options_of(self.key))
        elif parsed.is_discrete_sweep():
            if isinstance(span := parsed.value(), RangeSweep):  # counted first, since shuffling lists it
                _refuse_many_runs(self._count(span))
            texts = [str(text) for text in parsed.sweep_iterator(self._text_of)]
        else:
            raise UsageError(f"{self} is an interval. List its values, or use range(start,stop,step).")
        if not texts:
            raise UsageError(f"{self} has no values.")
        return [Assignment(self.prefix, self.key, text) for text in texts]

    def sweep(self) -> Sweep | None:
        """Hydra's reading of a choice, a range or an interval, with its tags. None for any other value."""
        parsed = None if self.prefix == "~" or self.key in TEXT_KEYS else self._by_hydra()
        return found if parsed and isinstance(found := parsed.value(), Sweep) else None

    def _text_of(self, value: Any) -> str:
        """Hydra's functions drop their arguments' quotes, without which `choice('1','a, <b>')` reads differently."""
        text = Transformer.str(value)
        with contextlib.suppress(UsageError):
            if not isinstance(value, str) or Assignment(self.prefix, self.key, text).value() == value:
                return text
        return QuotedString(value, Quote.single).with_quotes()

    def _count(self, span: RangeSweep) -> int:
        try:
            return sum(1 for _ in itertools.islice(span.range(), MAX_SWEEP_RUNS + 1))
        except (HydraException, ValueError, ArithmeticError):
            raise UsageError(f"{self} needs a start, a stop and a step that are numbers, the step not 0.") from None

    def _by_hydra(self) -> Override | None:
        """Hydra's reading of the value, or None for plain text that its grammar lacks."""
        try:
            return OverridesParser.create().parse_override(f"key={self.text}")
        except RecursionError:
            raise UsageError(f"Cannot read {str(self)[:60]}...: it is nested too deep.") from None
        except HydraException as error:
            if self.text.startswith(("[", "{", "'", '"', *_SWEEP_FUNCTIONS)):
                raise UsageError(f"Cannot read {str(self)[:200]}: {str(error).splitlines()[0][:200]}") from None
            return None


def _extent(text: str) -> Extent:
    """From its brackets and commas alone, since Hydra's parser recurses."""
    bare = re.sub(r"""(?<![^\s\[{(,:])(?:"[^"]*"|'[^']*')""", "", text)
    steps = (1 if bracket in "[{(" else -1 for bracket in re.findall(r"[\[\]{}()]", bare))
    return Extent(values=1 + bare.count(","), depth=max(itertools.accumulate(steps, initial=0)))


def _refuse_many_runs(count: int) -> None:
    if count > MAX_SWEEP_RUNS:
        raise UsageError(f"This sweep has more than {MAX_SWEEP_RUNS:,} runs, which is the limit. Split it.")


def _unquote(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def text_override(key: str, text: str) -> str:
    """The argument that sets one of `TEXT_KEYS` to exactly `text`."""
    return f"{key}='{text}'" if text == "null" or _unquote(text) != text else f"{key}={text}"


def expand_sweep(arguments: Sequence[str], options_of: Callable[[str], list[str]]) -> list[list[str]]:
    """The arguments of each run of a sweep, the last key varying fastest. `options_of` lists a group's configs."""
    axes: list[list[str]] = []
    for argument in arguments:
        axes.append([str(choice) for choice in Assignment.parse(argument).choices(options_of)])
        _refuse_many_runs(math.prod(map(len, axes)))
    return [list(run) for run in itertools.product(*axes)]


def value_override(key: str, value: Any) -> str:
    """The argument that sets `key` to a Python value."""
    if key in TEXT_KEYS and value is not None and value is not False:
        return text_override(key, str(value))
    total = Extent(values=0)

    def text_of(part: Any, depth: int) -> str:
        total.add(Extent(characters=len(part) if isinstance(part, str) else 0), levels_down=depth)
        if excess := total.excess(MAX_CONFIG_VALUES):
            raise UsageError(f"The value of {key} {excess}")
        if isinstance(part, dict):
            return "{" + ",".join(f"{name}:{text_of(item, depth + 1)}" for name, item in part.items()) + "}"
        if isinstance(part, list | tuple):
            return f"[{','.join(text_of(item, depth + 1) for item in part)}]"
        is_numpy_scalar = getattr(part, "shape", None) == () and type(part).__module__ == "numpy"
        return json.dumps(part.item() if is_numpy_scalar else part, ensure_ascii=False, default=str)

    return f"{key}={text_of(value, 0)}"
