"""Read how a training script is called: which options are its seed, its output folder and its budget."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from rlrun.release.scores.scoring import Scoring
from rlrun.scaffold.hydra_options import hydra_options
from rlrun.scaffold.modules import Module, Repository, source_of
from rlrun.scaffold.options import Option, declared_options, number_or_text

_SEEDS = (r"seed", r"(random|rng|manual|global|base|train|run)_?seed", r"seeds", r"(?!eval|test)\w+_seed")
_OUT = r"(out|output|logs?|save|results?|run|exp|work|tensorboard|tb|checkpoint)_?(dir|folder|path|root)|out|output"
_OUT += r"|tensorboard_log"
# Each kind of budget, with the least default that makes it one: `num_steps` is as often a rollout's length.
_BUDGETS = (
    (r"(total|train|training)_(env_)?(time_?)?(steps|frames)|((n|num)_)?time_?steps|steps|frames|budget", 0),
    (r"(n|num|max)_?(env_|train_|training_)?(time_?)?(steps|frames)", 5000),
    (r"((n|num|max|total)_?)?(train_)?(episodes|iterations|iters|updates|generations)", 0),
    (r"((n|num|max|total)_?)?epochs?", 20),
)
_ENV = r"(\w+\.)*((gym_?)?env(ironment)?([._](env_)?(id|name))?|gym_?id)"
_GYMNASIUM_ID = r"[\w/:.-]+-v\d+"
_GAMMA = r"gamma|discount(_?factor|ing)?"
_NOT_TRAINING = r"\b(eval|test|video|warmup|sched|replay|buffer|log)"
_TRACKING = r"track|((use|log|with|enable)_)?wandb|wandb[._](enabled?|log|use)"
_PARSERS = {"argparse", "tyro", "click", "typer", "absl", "fire", "draccus", "pyrallis", "simple_parsing", "tap"}

# Where a script that has not been tried probably puts its score, by what it mentions.
_SCORES = {
    r"EvalCallback[\s\S]*log_path": Scoring(file="**/evaluations.npz", key="results", step="timesteps"),
    r"configure\(.*csv": Scoring(file="**/progress.csv", key="rollout/ep_rew_mean"),
    r"verbose\s*=\s*[12]": Scoring(file=None, pattern=r"ep_rew_mean\s*\|\s*(\S+)"),
    r"tensorboard_log": Scoring(file="**/events.out.tfevents.*", key="rollout/ep_rew_mean"),
    r"charts/episodic_return": Scoring(file="**/events.out.tfevents.*", key="charts/episodic_return", last=20),
}


@dataclass(frozen=True, kw_only=True)
class Script:
    path: str  # from the repository's root
    text: str  # with what it uses of other files, and without comments
    options: Sequence[Option]
    packages: Sequence[str]  # what it, and the files that it uses, import from outside the repository
    listing: tuple[str, ...]  # the arguments that make it list its options; empty if it might train instead
    module: str | None = None  # for `python -m`, if it has relative imports
    given: tuple[str, ...] = ()  # the user's own arguments
    out_value: str = "{out}"

    @property
    def _free(self) -> list[Option]:
        """The options that the user has not given."""
        named = set(map(_name_in, self.given))
        return [option for option in self.options if option.name not in named and not option.subcommand]

    def _matching(self, pattern: str) -> list[Option]:
        found = (it for it in self._free if not it.switch and re.fullmatch(pattern, it.leaf, re.IGNORECASE))
        return sorted(found, key=lambda option: (bool(re.search(_NOT_TRAINING, option.name)), option.name.count(".")))

    @property
    def seed(self) -> Option | None:
        if any("{seed}" in argument for argument in self.given):
            return None
        return next((option for pattern in _SEEDS for option in self._matching(pattern)), None)

    @property
    def seed_variable(self) -> str | None:
        found = re.search(r"(?:environ(?:\.get\(|\[)|getenv\()'(\w*SEED)'", self.text)
        return found[1] if found and not self.seed and "HASH" not in found[1] else None

    @property
    def seeded(self) -> bool:
        return bool(self.seed or self.seed_variable) or any("{seed}" in argument for argument in self.given)

    @property
    def budget(self) -> Option | None:
        return option if (option := self._own_budget) in self._free else None

    @property
    def _own_budget(self) -> Option | None:
        """Even if the user has given it."""
        for pattern, least in _BUDGETS:
            named = [it for it in self.options if not it.switch and re.fullmatch(pattern, it.leaf, re.IGNORECASE)]
            for option in sorted(named, key=lambda option: option.name.count(".")):
                too_small = isinstance(option.default, int | float) and 0 < option.default < least
                if not too_small and not re.search(_NOT_TRAINING, option.name):
                    return option
        return None

    @property
    def env(self) -> Option | None:
        """The option that takes an environment's id, by its name or its default. Even if the user has given it."""

        def is_id(option: Option) -> bool:
            return bool(re.fullmatch(_GYMNASIUM_ID, str(option.default)))

        def is_named(option: Option) -> bool:
            is_group = option.spelling == "env=" and option.default is None  # Hydra's, which takes a config's name
            return bool(re.fullmatch(_ENV, option.name)) and isinstance(option.default, str | None) and not is_group

        options = [it for it in self.options if not (it.switch or it.subcommand or re.search(_NOT_TRAINING, it.name))]
        found = [option for option in options if is_named(option) or is_id(option)]
        return max(found, key=lambda option: (is_id(option), is_named(option)), default=None)

    @property
    def gamma(self) -> float | None:
        """The discount that it runs with, if that is plain to see."""
        named = [it for it in self.options if re.fullmatch(_GAMMA, it.leaf) and not re.search(_NOT_TRAINING, it.name)]
        if len(named) != 1:
            return None
        given, _ = _split(self.given, named)
        value = number_or_text(given[-1].rpartition("=")[2]) if given else named[0].default
        return value if isinstance(value, float) and 0 < value <= 1 else None

    @property
    def outs(self) -> list[Option]:
        # Given a value, these would load a checkpoint, or need a package that the project may lack.
        optional = r"checkpoint|tensorboard|tb"
        return [it for it in self._matching(_OUT) if it.default or it.required or not re.match(optional, it.leaf)]

    @property
    def unknown(self) -> list[str]:
        """The required arguments that only its user can fill in."""
        left = [it for it in self._free if it.required and it not in (self.seed, self.budget, *self.outs)]
        filled = [it for it in left if not it.spelling][: len(self._given_positionals)]
        return [option.spelling or option.name for option in left if option not in filled]

    @property
    def _given_positionals(self) -> tuple[str, ...]:
        """Those before the first option."""
        return self.given[: next((at for at, it in enumerate(self.given) if it[:1] == "-"), len(self.given))]

    @property
    def score(self) -> Scoring | None:
        return next((score for sign, score in _SCORES.items() if re.search(sign, self.text)), None)

    @property
    def forces_tracking(self) -> bool:
        """Whether its code overrules WANDB_MODE, with no option that turns wandb off."""
        switchable = any(re.fullmatch(_TRACKING, it.name) and (it.off or not it.default) for it in self._free)
        return not switchable and bool(re.search(r"(mode=|WANDB_MODE'\] = )'online'", self.text))

    @property
    def program(self) -> list[str]:
        return ["python", "-m", self.module] if self.module else ["python", re.sub("^-", "./-", self.path)]

    @property
    def probe_command(self) -> list[str] | None:
        """None if it takes no environment's id. A probe chooses that and the steps, whatever the user has given."""
        if (env := self.env) is None:
            return None
        steps = [option for option in (self._own_budget,) if option and option.counts_steps]
        script = replace(self, given=tuple(_split(self.given, [env, *steps])[1]))
        return script.command("{steps}" if steps else None, env)

    def command(self, budget: int | str | None = None, env: Option | None = None) -> list[str]:
        """The option `env` is given `{env_id}`."""
        seed, length, outs, free = self.seed, self.budget, self.outs, self._free
        command, waiting = self.program, list(self._given_positionals)
        for option in self.options:
            if option.subcommand:
                command += [option.name]
                waiting = waiting[1:] if waiting[:1] == [option.name] else waiting
            elif option == env:
                command += option.given("{env_id}")
                waiting = waiting if option.spelling else waiting[1:]
            elif option == seed:
                command += option.given("{seed}")
            elif option == length and budget:
                command += option.given(str(budget))
            elif option in outs:
                file = PurePosixPath(str(option.default or ""))
                command += option.given(f"{{out}}/{file.name}" if file.suffix[1:].isalpha() else self.out_value)
            elif not option.spelling and waiting:
                command += [waiting.pop(0)]
            elif option in free:
                command += _untracked(option)
        return [*command, *waiting, *self.given[len(self._given_positionals) :]]


def _name_in(argument: str) -> str:
    return argument.partition("=")[0].lstrip("+-").replace("-", "_")


def _split(arguments: Sequence[str], options: Sequence[Option]) -> tuple[list[str], list[str]]:
    """The arguments that name one of `options` or are its value, and the others."""
    names = {option.name for option in options if option.spelling}
    own: list[str] = []
    others: list[str] = []
    is_value = False
    for argument in arguments:
        is_name = not is_value and (argument.startswith("-") or "=" in argument) and _name_in(argument) in names
        (own if is_name or is_value else others).append(argument)
        is_value = is_name and "=" not in argument
    return own, others


def _untracked(option: Option) -> Sequence[str]:
    """The arguments that turn off tracking which `option` has on by default."""
    if option.default is True and re.fullmatch(_TRACKING, option.name):
        return option.off
    if option.default == "online" and "mode" in option.leaf:
        return option.given("disabled")
    return option.given("csv") if (option.name, option.default) == ("logger.backend", "wandb") else ()


def script_of(repository: Repository, module: Module) -> Script:
    reached = repository.reach(module)
    imports = {target.partition(".")[0] for owner, _ in reached for _, target in owner.imported.values()}
    config = hydra_options(reached)
    path = module.path.relative_to(repository.root)
    relative = any(level for level, _ in module.imported.values())
    return Script(
        path=path.as_posix(),
        text="\n".join(source_of(node) for _, node in reached),
        options=declared_options(repository, reached) if config is None else config,
        packages=list(dict.fromkeys(name for owner, _ in reached for name in repository.packages(owner))),
        listing=("--cfg", "job") if config is not None else ("--help",) if imports & _PARSERS else (),
        module=".".join(path.with_suffix("").parts).removeprefix("src.") if relative else None,
    )
