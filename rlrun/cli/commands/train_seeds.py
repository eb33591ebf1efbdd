HIDDEN = True


def command(jobs: list[str]) -> None:
    """Train several seeds in this process. Launchers pass each as JSON: its folder, then its `train` arguments."""
    import json

    from rlrun.cli.seed_group import train_group

    train_group([json.loads(job) for job in jobs])
