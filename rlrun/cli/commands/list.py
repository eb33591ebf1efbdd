from enum import StrEnum

from rlrun.cli.options import AsJson, ConfigDirs


class Kind(StrEnum):
    algos = "algos"
    envs = "envs"
    suites = "suites"
    loggers = "loggers"
    launchers = "launchers"


def command(kind: Kind, config_dirs: ConfigDirs = None, as_json: AsJson = False) -> None:
    """List the names that algo=, env=, --suite, logger= or launcher= take.

    Example: rlrun list algos
    """
    from rlrun.config.compose import choices
    from rlrun.report.console import show_json, stdout

    names = choices(kind.removesuffix("s"), config_dirs or [])
    if as_json:
        show_json(names)
    else:
        stdout.print("\n".join(names))
