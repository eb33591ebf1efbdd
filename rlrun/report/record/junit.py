"""A release's verdict as JUnit XML, for a CI service's test view."""

from collections import defaultdict
from xml.etree import ElementTree

from rlrun.release.record.model import CaseResult, Record
from rlrun.release.verdict.conclusion import exit_code
from rlrun.release.verdict.probes import probe_finding, probe_label, probe_reason
from rlrun.report.formatting import TONES, printable
from rlrun.report.record import phrases

_POOLED = {"regressed": "failure", "incomplete": "error"}


def junit(record: Record, strict: bool = False) -> str:
    """One test for each scored case, probe and pooled test. It is red exactly when the check's exit code is not 0."""
    suite = ElementTree.Element("testsuite", name=printable(phrases.title(record)))
    properties = ElementTree.SubElement(suite, "properties")
    for name in ("tag", "commit", "baseline", "verdict"):
        if value := getattr(record, name):
            ElementTree.SubElement(properties, "property", name=name, value=printable(value))

    def add(name: str, outcome: str | None, verdict: str, lines: list[str], seconds: float = 0.0) -> None:
        test = ElementTree.SubElement(suite, "testcase", classname="rlrun", name=printable(name))
        test.set("time", f"{seconds:.3f}")
        if outcome:
            message = printable(f"{verdict}: {lines[0]}" if lines else verdict)
            ElementTree.SubElement(test, outcome, message=message)
        ElementTree.SubElement(test, "system-out").text = printable("\n".join(lines))

    columns = phrases.table(record)[1:]
    figures: defaultdict[str, list[str]] = defaultdict(list)
    for i, (name, score) in enumerate(phrases.table_rows(record)):
        label = "" if score is None else f"{score}, "
        figures[name] += [f"{label}{column.title}: {column.cells[i]}" for column in columns if column.cells[i]]
    for name, case in phrases.ordered(record):
        if case.probes:
            for probe, result in case.probes.items():
                outcome, lines = _probe_outcome(case, probe, strict), probe_reason(case, probe).splitlines()
                add(f"{name}: {probe}", outcome, probe_label(case, probe), lines, result.seconds)
            continue
        lines = phrases.explanation(case) + figures[name]
        lines += phrases.diff_lines(case) + phrases.metric_lines(case)
        lines += [
            change.diff or phrases.change_text(change) for change in (case.baseline.changes if case.baseline else [])
        ]
        verdict = "slower" if case.time_verdict == "slower" and TONES[case.verdict] != "bad" else case.verdict
        add(name, _outcome(case, strict), verdict, lines, sum(seconds or 0.0 for seconds in case.seconds))
    for pooled in (record.pooled, record.pooled_reference):
        if pooled:
            add(
                f"all cases pooled, against {pooled.against}",
                _POOLED.get(pooled.verdict),
                pooled.verdict,
                [pooled.reason],
            )
    if exit_code(record, strict) and suite.find("*/failure") is None and suite.find("*/error") is None:
        add("the release", "failure" if record.verdict == "fail" else "error", record.verdict, phrases.remarks(record))

    totals = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    counts = {total: str(len(suite.findall(path))) for total, path in totals.items()}
    counts["time"] = f"{sum(float(test.attrib['time']) for test in suite.iter('testcase')):.3f}"
    suite.attrib |= counts
    del counts["skipped"]  # Jenkins's schema has it on a suite only
    root = ElementTree.Element("testsuites", counts, name="rlrun")
    root.append(suite)
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _probe_outcome(case: CaseResult, name: str, strict: bool) -> str | None:
    finding = probe_finding(case, name)
    if finding == "failed":
        return "failure"
    if finding == "incomplete" or (strict and finding == "inconclusive"):
        return "error"
    return None if case.probes[name].verdict == "pass" else "skipped"


def _outcome(case: CaseResult, strict: bool) -> str | None:
    if case.fails:
        return "failure"
    if case.verdict == "incomplete" or (strict and case.unsettled):
        return "error"
    return "skipped" if case.verdict in ("inconclusive", "not_comparable", "removed") else None
