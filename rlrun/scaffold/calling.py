"""Read how a training script is called: which options are its seed, its output folder and its budget."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from rlrun.release.scores.scoring import Scoring
from rlrun.scaffold.hydra_options import hydra_options
from rlrun.scaffold.modules import Module, Repository, source_of
from rlrun.scaffold.options import Option, declared_options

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
        named = {argument.partition("=")[0].lstrip("+-").replace("-", "_") for argument in self.given}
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
        for pattern, least in _BUDGETS:
            named = [it for it in self.options if not it.switch and re.fullmatch(pattern, it.leaf, re.IGNORECASE)]
            for option in sorted(named, key=lambda option: option.name.count(".")):
                too_small = isinstance(option.default, int | float) and 0 < option.default < least
                if not too_small and not re.search(_NOT_TRAINING, option.name):
                    return option if option in self._free else None
        return None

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

    def command(self, budget: int | None = None) -> list[str]:
        seed, length, outs, free = self.seed, self.budget, self.outs, self._free
        command, waiting = self.program, list(self._given_positionals)
        for option in self.options:
            if option.subcommand:
                command += [option.name]
                waiting = waiting[1:] if waiting[:1] == [option.name] else waiting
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
