from pathlib import Path

from rlrun.startup import importing

HIDDEN = True


def command(request: Path, answer: Path) -> None:
    """Check the configs in REQUEST without training, and write ANSWER. Launchers run this inside a snapshot."""
    from rlrun.runs.files import read_versioned, write_json

    with importing():
        from rlrun.training.setup.preflight import FORMAT, preflight

    asked = read_versioned(request, FORMAT)
    runs = preflight(asked["runs"], [Path(folder) for folder in asked.get("config_dirs", [])])
    write_json(answer, {"format": FORMAT, "runs": runs})
