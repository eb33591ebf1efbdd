"""`rlrun dataset`, whose three commands are a program of their own."""

import dataclasses
from pathlib import Path
from typing import Annotated

import typer

from rlrun.cli.options import AsJson, ConfigDirs, Overrides, argument, option
from rlrun.errors import NoAnswerError, UsageError
from rlrun.startup import importing

Name = Annotated[str, argument("ID", "A Minari id, or a D4RL file.")]

app = typer.Typer(
    no_args_is_help=True,
    help="Collect, inspect and film offline datasets.\n\nExample: rlrun dataset info rlrun/pendulum/mixed-v0",
)


@app.command()
def collect(
    run_dir: Annotated[Path, argument(None, "A finished run's folder.")],
    dataset_id: Annotated[str, option("--id", "ID", "The new dataset's id, such as pendulum/sac-v0.")],
    overrides: Overrides = None,
    episodes: Annotated[int, typer.Option(min=1, metavar="N", help="How many episodes to play.")] = 100,
    noise: Annotated[
        float,
        typer.Option(
            min=0,
            help="Gaussian noise's std, in half-ranges of the action; if discrete, the chance of a random action.",
        ),
    ] = 0.0,
    random: Annotated[bool, option("--random", None, "Play a random policy in the run's environment.")] = False,
    random_share: Annotated[float, typer.Option(min=0, max=1, help="Play this share of episodes at random.")] = 0.0,
    frames: Annotated[bool, option("--frames", None, "Store rendered frames, under infos/pixels.")] = False,
    frame_size: Annotated[int, typer.Option(min=16, help="Shrink stored frames to at most this side.")] = 256,
    seed: Annotated[int, typer.Option(min=0, help="For the starts and the noise.")] = 0,
    overwrite: Annotated[bool, option("--overwrite", None, "Replace a dataset of this id.")] = False,
    as_json: AsJson = False,
) -> None:
    """Roll out a run's greedy policy into a Minari dataset.

    Example: rlrun dataset collect runs/my-run --id pendulum/mixed-v0 --episodes 200 --random-share 0.5
    """
    from rlrun.runs.folder import RunFolder
    from rlrun.training.resume.signals import Stopped, catching_signals

    if not (noise < float("inf") and random_share <= 1):
        raise UsageError("--noise and --random-share should be finite numbers.")
    try:
        with catching_signals() as stop:
            stop.at_once = False
            with importing():
                from rlrun.training.inference.collect_dataset import Recording, collect_dataset

            share, size = 1.0 if random else random_share, frame_size if frames else None
            recording = Recording(episodes=episodes, seed=seed, noise=noise, random_share=share, frame_size=size)
            collect_dataset(RunFolder(run_dir), dataset_id, recording, overrides or [], overwrite, stop.poll)
    except Stopped:
        raise NoAnswerError(f"Stopped. Nothing was written to {dataset_id}.") from None
    info(dataset_id, as_json)


@app.command()
def info(name: Name, as_json: AsJson = False) -> None:
    """Check a dataset, and give its size, spaces and returns.

    Example: rlrun dataset info rlrun/pendulum/mixed-v0
    """
    from rlrun.datasets.opening import open_dataset
    from rlrun.datasets.summary import describe
    from rlrun.report.dataset import show_dataset

    show_dataset(describe(open_dataset(name)), as_json)


@app.command()
def render(
    name: Name,
    out: Annotated[Path, option("--out", "FILE", "The .mp4 or .gif to write.")],
    overrides: Annotated[list[str] | None, argument("[KEY=VALUE]...", "The environment to replay in.")] = None,
    episodes: Annotated[
        str | None, option("--episodes", "0,3,5-7", "The episodes to film. Default: the first, or for slices all.")
    ] = None,
    slices: Annotated[int | None, typer.Option(min=1, metavar="N", help="Film this many sampled slices.")] = None,
    slice_steps: Annotated[int, typer.Option(min=1, help="Steps in a slice, unless its episode ends.")] = 50,
    tile: Annotated[bool, option("--tile", None, "Side by side, and not one after another.")] = False,
    key: Annotated[str | None, option("--key", "A/B", "Where the frames are. Default: the first images.")] = None,
    replay: Annotated[bool, option("--replay", None, "Replay in the environment although there are frames.")] = False,
    fps: Annotated[float | None, typer.Option(min=0.1, max=1000, help="Default: the environment's, or 30.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="For sampling slices.")] = 0,
    config_dirs: ConfigDirs = None,
) -> None:
    """Film episodes or slices, from stored frames or by replaying them.

    Example: rlrun dataset render rlrun/pendulum/mixed-v0 --episodes 0-3 --tile --out swing.mp4
    """
    from rlrun.config.compose import load_config
    from rlrun.config.dataset import recorded_env
    from rlrun.config.overrides import text_override
    from rlrun.datasets.opening import open_dataset

    with importing():
        from rlrun.datasets.video import Clip, frames_key, record_dataset_video, sampled_slices
    from rlrun.report.dataset import show_video
    from rlrun.runs.files import require_writable

    if key and replay:
        raise UsageError("--key names stored frames, and --replay ignores them. Give one of the two.")
    require_writable(out, "--out", make_folders=True)
    dataset = open_dataset(name)
    chosen = _numbers(episodes, dataset.episodes) if episodes else list(range(dataset.episodes if slices else 1))
    clips = sampled_slices(dataset, chosen, slices, slice_steps, seed) if slices else [Clip(each) for each in chosen]
    key, env = None if replay else frames_key(dataset, chosen[0], key), None
    if key is None and (overrides or recorded_env(name)):
        env = load_config([text_override("dataset.id", name), *(overrides or [])], config_dirs or []).env
        env = env if overrides else dataclasses.replace(env, **recorded_env(name, to_replay=True) or {})
    video = record_dataset_video(dataset, clips, out, key=key, env=env, tile=tile, fps=fps)
    show_video(out, video.frames, key, video.drifts)


def _numbers(text: str, count: int) -> list[int]:
    numbers: list[int] = []
    for part in text.split(","):
        first, dash, last = (each.strip() for each in part.partition("-"))
        last = last if dash else first
        if not (first.isdecimal() and last.isdecimal() and int(first) <= int(last)):
            raise UsageError(f"--episodes {text}: write numbers and rising ranges, as in 0,3,5-7.")
        if int(last) >= count:
            raise UsageError(f"--episodes {text}: there is no episode {last}. They are numbered 0 to {count - 1}.")
        numbers += range(int(first), int(last) + 1)
    return numbers
