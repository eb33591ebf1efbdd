"""The static site: a page for each release, which needs no network and no script. `index.html` is the newest."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import jinja2

from rlrun.digest import digest
from rlrun.errors import UsageError
from rlrun.release.record.model import NOT_STARTED, CaseResult, Criteria, Record, Trial
from rlrun.release.record.views import case_by
from rlrun.release.verdict import probes
from rlrun.report import formatting
from rlrun.report.diff import evidence_lines
from rlrun.report.record import bench, phrases
from rlrun.report.record.junit import junit
from rlrun.report.record.markdown import markdown
from rlrun.report.site import charts
from rlrun.report.site.charts import Chart, Seeds
from rlrun.report.site.history import Point, case_history, overall_history
from rlrun.report.site.project import Project
from rlrun.runs.files import replacing, write_text

_MARK = '<meta name="generator" content="rlrun">'
_VIDEO_SUFFIXES = (".mp4", ".webm", ".ogg", ".gif")


@dataclass(frozen=True)
class SiteVideo:
    tag: str
    style: str
    trial: Trial
    address: str | None  # None: the run's folder is not on this machine


@dataclass(frozen=True)
class Section:
    """What a page shows of one case."""

    name: str
    case: CaseResult
    seeds: list[Seeds]
    more_seeds: dict[str, tuple[list[Seeds], Criteria]]  # by further score
    curves: Chart | None
    old_record_missing: bool
    videos: list[SiteVideo]
    history: list[Point]


def write_site(records: Sequence[Record], out: Path, runs: Path, project: Project | None = None) -> Path:
    """Write the pages of `records`, oldest first, and copy their videos from `runs`. Returns the first page."""
    index = out / "index.html"
    names = list(dict.fromkeys(name for record in reversed(records) for name in record.cases))
    histories = {name: case_history(records, name) for name in names}
    overall = overall_history(records, [*histories.values()])
    shared = {"records": records, "histories": histories, "overall": overall, "project": project or Project()}
    template = _environment().get_template("release.html")
    by_tag = {record.tag: record for record in records}
    try:
        if index.exists() and not _ours(index):
            raise UsageError(f"{index} is not an rlrun report, and would be overwritten. Choose another --out.")
        out.mkdir(parents=True, exist_ok=True)
        for record in records:
            sections = [
                _section(name, record, by_tag, histories[name], runs, out) for name, _ in phrases.ordered(record)
            ]
            page = template.render(shared, record=record, sections=sections)
            for suffix, text in (("html", page), ("md", markdown(record)), ("xml", junit(record))):
                write_text(out / f"release-{record.tag}.{suffix}", text)
        write_text(index, page)
        for earlier in out.glob("release-*.html"):
            if earlier.stem.removeprefix("release-") not in by_tag and _ours(earlier):
                for suffix in (".html", ".md", ".xml"):
                    earlier.with_suffix(suffix).unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot write the report to {out}: {error.strerror}. Choose another --out.") from None
    return index


def _ours(page: Path) -> bool:
    return _MARK.encode() in page.read_bytes()


def _environment() -> jinja2.Environment:
    def finalize(value: Any) -> Any:
        return formatting.printable(value) if type(value) is str else value  # markup is a subclass, and is left alone

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rlrun.report.site"),
        autoescape=True,
        finalize=finalize,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "formatting": formatting,
        "phrases": phrases,
        "probes": probes,
        "bench": bench,
        "charts": charts,
        "evidence_lines": evidence_lines,
        "not_started": NOT_STARTED,
        "share": "{:.0%}".format,
    }
    return environment


def _section(
    name: str, record: Record, by_tag: dict[str, Record], history: list[Point], runs: Path, out: Path
) -> Section:
    case, old_trials = record.cases[name], []
    if (old := case.baseline) and not case.probes:
        stored = by_tag[old.against].cases.get(name) if old.against in by_tag else None
        unchanged = stored and stored.scores == old.old_scores  # it may have been checked again since
        old_trials = old.old_trials or (stored.trials if stored and unchanged else [])
    groups = _seeds(record.tag, case, old_trials)
    views = {score: case_by(case, score) for score in phrases.shown_scores(case)}
    return Section(
        name=name,
        case=case,
        seeds=groups,
        more_seeds={score: (_seeds(record.tag, view, []), view.criteria) for score, view in views.items()},
        curves=charts.curves_chart(old_trials, case.trials),
        old_record_missing=bool(case.baseline and not old_trials),
        videos=_videos([group for group in groups if not group.kind], runs, out),
        history=history,
    )


def _seeds(tag: str, case: CaseResult, old_trials: list[Trial]) -> list[Seeds]:
    groups = [Seeds(tag, "new", "", case.trials)]
    if (old := case.baseline) and not case.probes:
        recorded = [
            Trial(index=i, score=score, status="failed" if score is None else "finished")
            for i, score in enumerate(old.old_scores)
        ]
        groups.insert(0, Seeds(old.against, "old", "", old_trials or recorded))
        groups.append(Seeds(old.against, "old", "run again", old.old_replayed))
        groups.append(Seeds(old.against, "old", "fresh", old.old_fresh))
    groups.append(Seeds(tag, "new", "fresh", case.fresh))
    return [group for group in groups if group.trials]


def _videos(groups: list[Seeds], runs: Path, out: Path) -> list[SiteVideo]:
    """The last video of each release's first seed that has one; of the same seed, where both have one."""
    recorded = [(group, [trial for trial in group.trials if trial.videos]) for group in groups]
    indices = [{trial.index for trial in trials} for _, trials in recorded if trials]
    common = set.intersection(*indices) if indices else set()
    chosen = [
        (group, min(trials, key=lambda it: (it.index not in common, it.index))) for group, trials in recorded if trials
    ]
    return [SiteVideo(group.tag, group.style, trial, _copy(trial.videos[-1], runs, out)) for group, trial in chosen]


def _copy(video: str, runs: Path, out: Path) -> str | None:
    """Copy a video into the site under a name of ours. Anyone may write a record, so only videos in `runs` count."""
    source = PurePosixPath(video)
    if source.is_absolute() or ".." in source.parts or source.suffix.lower() not in _VIDEO_SUFFIXES:
        return None
    address = f"videos/{digest(ascii(video).encode())}{source.suffix.lower()}"
    if (runs / source).is_file():
        (out / "videos").mkdir(exist_ok=True)
        with replacing(out / address) as partial:
            shutil.copyfile(runs / source, partial)
    return address if (out / address).exists() else None
