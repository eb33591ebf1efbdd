import dataclasses

from rlrun.cli.options import AsJson


def command(as_json: AsJson = False) -> None:
    """Say what this machine has for rlrun, and how to get what it lacks. None of it is needed to train.

    Example: rlrun doctor
    """
    from rlrun.cli.diagnosis import diagnose
    from rlrun.report.console import show_json, stdout

    findings = diagnose()
    if as_json:
        show_json({finding.name: dataclasses.asdict(finding) for finding in findings})
        return
    width = max(len(finding.name) for finding in findings)
    for finding in findings:
        stdout.print(f"{'ok     ' if finding.ok else 'missing'}  {finding.name:<{width}}  {finding.detail}")
        if finding.fix:
            stdout.print(f"{'':<{width + 11}}{finding.fix}", style="yellow")
