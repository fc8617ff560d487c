"""A batch's results as tables of text: one row for each variant, as in the paper's Table 1, and one for each job."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import mean, stdev
from typing import Any

from gs_syncnoise.jobs.results import Result
from gs_syncnoise.metrics.measures import MEASURES, OURS, PAPERS, Measure
from gs_syncnoise.pipeline.settings import EditSettings
from gs_syncnoise.report.records import model_name

_TIME = Measure("Avg. time (s)", ".1f")


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]
    long: bool = False


def summarise(results: list[Result]) -> list[Table]:
    done = [result for result in results if result.status == "done"]
    tables = [*_by_variant(results), _by_job(done), _unfinished(results), _missing(done)]
    return [table for table in tables if table.rows]


def _by_variant(results: list[Result]) -> list[Table]:
    """Rows are compared on the same work: an edit counts only if every variant finished it."""
    unfinished = {_edit_of(result) for result in results if result.status != "done"}
    counted = [result for result in results if _edit_of(result) not in unfinished]
    papers, ours = [], []
    for variant, group in _grouped(counted, lambda result: result.job.variant).items():
        name, settings = variant or "SyncNoise", [result.job.settings for result in group]
        cells = {
            key: _cell(measure, group, [result.value(key) for result in group]) for key, measure in MEASURES.items()
        }
        time = _cell(_TIME, group, [result.seconds for result in group])
        marks = [_mark(map(level, settings)) for level in (_aligns_noise, _aligns_pixels)]
        papers.append([name, "GS", *marks, *(cells[key] for key in PAPERS), time])
        ours.append([name, *(cells[key] for key in OURS)])
    header = ["Method", "3D model", "Noise", "Pixel", *(measure.heading for measure in PAPERS.values()), _TIME.title]
    return [
        Table("The paper's measures", header, papers, _method(counted, results)),
        Table("Measures without a model", ["Method", *(measure.heading for measure in OURS.values())], ours, []),
    ]


def _edit_of(result: Result) -> tuple[str, str, int]:
    return result.job.scene, result.job.name, result.job.settings.seed


def _aligns_noise(settings: EditSettings) -> bool:
    return settings.align.noise != "off" or settings.align.features != "off"


def _aligns_pixels(settings: EditSettings) -> bool:
    return settings.anchors.mode != "off"


def _mark(flags: Iterable[bool]) -> str:
    kinds = set(flags)
    return "some" if len(kinds) > 1 else "✓" * kinds.pop()


def _cell(measure: Measure, group: list[Result], values: list[float | None]) -> str:
    """The mean over edits, each the mean of its seeds. If all have the same seeds, also the spread between those."""
    edits: dict[tuple[str, str], dict[int, float]] = {}
    for result, value in zip(group, values, strict=True):
        if value is not None:
            edits.setdefault(_edit_of(result)[:2], {})[result.job.settings.seed] = value
    if not edits:
        return measure.text(None)
    text, seeds = measure.text(mean(mean(edit.values()) for edit in edits.values())), next(iter(edits.values())).keys()
    if len(seeds) > 1 and all(edit.keys() == seeds for edit in edits.values()):
        text += f" ± {measure.text(stdev(mean(edit[seed] for edit in edits.values()) for seed in seeds))}"
    return text + (f" ({len(values) - values.count(None)} of {len(values)})" if None in values else "")


def _method(counted: list[Result], results: list[Result]) -> list[str]:
    def each(values: Iterable[Any]) -> str:
        return ", ".join(map(str, dict.fromkeys(values))) or "none"

    editors = [model_name(result.job.settings.model) for result in counted]
    scenes, edits = ({_edit_of(result)[:parts] for result in counted} for parts in (1, 2))
    seeds = each(result.job.settings.seed for result in counted)
    notes = [
        f"Scenes: {len(scenes)}. Edits: {len(edits)}. With seed {seeds}. "
        f"Editor: {each(editors)}. Device: {each(result.scores['device'] for result in counted)}.",
        f"Scored on {each(result.scores['views'] for result in counted)} views of "
        f"{each(max(result.scores['size']) for result in counted)} px. "
        f"Models: {each(model for result in counted for model in result.scores['models'].values())}.",
        "± is the standard deviation between seeds. A time is that of the edit, without training or loading models.",
    ]
    if spare := sum(result.status == "done" for result in results) - len(counted):
        notes.append(f"Finished jobs left out, because another variant of the same edit did not finish: {spare}.")
    if "pocket" in editors:
        notes.append("The pocket editor is a small test model. Its figures say nothing about InstructPix2Pix.")
    return notes


def _by_job(done: list[Result]) -> Table:
    header = ["Scene", "Edit", "Variant", "Seed", *(measure.heading for measure in MEASURES.values()), "Time (s)"]
    rows = [
        [
            *(result.job.scene, result.job.name, result.job.variant, str(result.job.settings.seed)),
            *(measure.text(result.value(key)) for key, measure in MEASURES.items()),
            _TIME.text(result.seconds),
        ]
        for result in done
    ]
    return Table("Each job", header, rows, [], long=True)


def _unfinished(results: list[Result]) -> Table:
    left = [result for result in results if result.status != "done"]
    groups = _grouped(left, lambda result: (result.job.scene, result.status, result.shared_cause))
    rows = [
        [str(group[0].job) if len(group) == 1 else f"{scene}: {len(group)} jobs", status, cause]
        for (scene, status, cause), group in groups.items()
    ]
    return Table("Not done", ["Job", "State", "Cause"], rows, [])


def _missing(done: list[Result]) -> Table:
    entries = [entry for result in done for entry in result.scores["missing"].items()]
    groups = _grouped(entries, lambda entry: entry)
    rows = [[MEASURES[key].title, str(len(group)), reason] for (key, reason), group in groups.items()]
    return Table("Missing measures", ["Measure", "Jobs", "Reason"], rows, [], long=True)


def _grouped(items: Iterable[Any], key: Callable[[Any], Any]) -> dict[Any, list[Any]]:
    groups: dict[Any, list[Any]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
