"""The files that sum a batch up. Names and prompts are users' text, and stay text in each."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gs_syncnoise.jobs.plan import Batch
from gs_syncnoise.jobs.results import Result
from gs_syncnoise.jobs.steps import Scoring
from gs_syncnoise.jobs.summary import Table, summarise
from gs_syncnoise.metrics.measures import MEASURES
from gs_syncnoise.report.records import data_url, model_name, page
from gs_syncnoise.support.files import staged

FILES = SHEET, MARKDOWN, GALLERY = "results.csv", "results.md", "gallery.html"


def write_results(batch: Batch, results: list[Result]) -> None:
    tables, rows = summarise(results), [_row(result, batch.out) for result in results]
    with staged(batch.out, overwrite=True) as scratch:
        with (scratch / SHEET).open("w", encoding="utf-8", errors="replace", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows({name: _not_a_formula(value) for name, value in row.items()} for row in rows)
        (scratch / MARKDOWN).write_text("\n".join(_markdown(batch.name, tables)), "utf-8", errors="replace")
        shown = [
            row | {"picture": data_url(result.step.picture.read_bytes()), "notes": result.notes}
            for row, result in zip(rows, results, strict=True)
            if result.status == "done" and isinstance(result.step, Scoring) and result.step.picture.is_file()
        ]
        html = page("gallery.html", name=batch.name, tables=tables, jobs=shown)
        (scratch / GALLERY).write_text(html, "utf-8", errors="replace")


def _row(result: Result, out: Path) -> dict[str, Any]:
    job, step = result.job, result.step
    files = [step.edit.target, step.edit.outputs.page, step.target] if isinstance(step, Scoring) else []
    return {
        **{"scene": job.scene, "edit": job.name, "prompt": job.prompt, "variant": job.variant},
        **{"seed": job.settings.seed, "editor": model_name(job.settings.model), "status": result.status},
        **{name: result.value(name) for name in MEASURES},
        "seconds": result.seconds,
        **{
            name: files[index].relative_to(out).as_posix() if files else ""
            for index, name in enumerate(("file", "report", "scores_file"))
        },
        "cause": result.shared_cause,
    }


def _not_a_formula(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value


def _markdown(name: str, tables: list[Table]) -> Iterator[str]:
    def plain(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", " ".join(text.split()))

    yield f"# {plain(name)}\n"
    for table in tables:
        yield f"## {table.title}\n"
        for row in (table.header, ["---"] * len(table.header), *table.rows):
            yield f"| {' | '.join(map(plain, row))} |"
        yield ""
        yield from (f"{plain(note)}\n" for note in table.notes)
