from pathlib import Path

from rlrun.startup import importing

HIDDEN = True


def command(folder: Path, gpu: bool = False) -> None:
    """Examine this node, and report into FOLDER. `rlrun doctor --partition` runs this as a Slurm job."""
    import tempfile

    from rlrun.doctor.cluster import examine_node

    with importing():
        from rlrun.doctor.training import prove_machine

    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        examine_node(folder, prove_machine(Path(scratch), needs_gpu=gpu))
