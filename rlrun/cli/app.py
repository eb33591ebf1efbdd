"""The `rlrun` program: find the command, run it, and turn errors into exit codes."""

import errno
import importlib
import logging
import pkgutil
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from rlrun import __version__
from rlrun.cli import commands
from rlrun.errors import NoAnswerError, RlrunError, UsageError
from rlrun.report.console import show_error, start_logging
from rlrun.runs.outputs import noting_outputs
from rlrun.startup import importing


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"rlrun {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
    debug: Annotated[bool, typer.Option("--debug", help="Show tracebacks and debug logs.")] = False,
) -> None:
    """Run reinforcement-learning experiments, and check releases for regressions."""


def build_app(arguments: Sequence[str] = ()) -> typer.Typer:
    """The program with the command that `arguments` name, or with every command if they name none."""
    app = typer.Typer(
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    modules = {found.name.replace("_", "-"): found.name for found in pkgutil.iter_modules(commands.__path__)}
    for name in [arguments[0]] if arguments and arguments[0] in modules else modules:
        module = importlib.import_module(f"{commands.__name__}.{modules[name]}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            app.command(name, cls=getattr(module, "CLASS", None), hidden=getattr(module, "HIDDEN", False))(
                module.command
            )
    return app


def _run(arguments: list[str]) -> None:
    try:
        with importing():
            app = build_app(arguments)
        with noting_outputs():
            app(args=arguments, prog_name="rlrun")
    except OSError as error:
        if error.errno != errno.ENAMETOOLONG:  # any argument that names a file can raise this one
            raise
        raise UsageError(
            f"{str(error.filename)[:300]}: this name is too long for the file system. Keep each part under 255 bytes."
        ) from error


def main() -> None:
    # `--debug` is taken out here so that it works in any position. After `--` it belongs to a script.
    given = sys.argv[1:]
    own = given[: given.index("--")] if "--" in given else given
    arguments = [argument for argument in own if argument != "--debug"] + given[len(own) :]
    debug = "--debug" in own
    start_logging(logging.DEBUG if debug else logging.INFO)
    try:
        _run(arguments)
    except RlrunError as error:
        show_error(error, with_traceback=debug)
        sys.exit(error.exit_code)
    except SystemExit as stop:
        if stop.code == 130:  # Typer's code for Ctrl-C
            sys.exit(NoAnswerError.exit_code)
        raise
