"""The `batch` command."""

import sys
import tomllib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import tyro

from gs_syncnoise.jobs.plan import model_under, read_batch
from gs_syncnoise.pipeline.presets import Preset, merge
from gs_syncnoise.support import command
from gs_syncnoise.support.errors import InputError, RunError


@dataclass(frozen=True)
class Flags:
    """Train, edit and score every scene of a batch file. Writes results.csv, results.md and gallery.html.

    Given again, it does only what is missing, or whose settings or input changed.
    """

    file: tyro.conf.Positional[Path]
    """A TOML file, or one that comes with the package: llff, mipnerf360 or paper."""
    data_root: Path | None = None
    """The folder that the file's paths start from. By default, the file's own."""
    out: Path | None = None
    """The folder for the results, in place of the file's."""
    workers: int | None = None
    """How many worker processes to start. By default, one for each GPU."""
    address: str | None = None
    """Use a running Dask cluster: its scheduler's address, or its scheduler file."""
    only: tyro.conf.UseAppendAction[tuple[str, ...]] = ()
    """Run just this SCENE or SCENE/EDIT. It takes * and ?, and can be repeated."""
    dry_run: tyro.conf.FlagCreatePairsOff[bool] = False
    """Check the file, and list what is left to do."""
    model: str | None = None
    """The editor for every edit."""
    preset: Preset | None = None
    """The preset for every edit."""
    size: int | None = None
    """The longer side of a view in pixels, in training, editing and scoring."""
    steps: int | None = None
    """The training steps for every scene."""
    seeds: tuple[int, ...] | None = None
    """Run every edit with each of these seeds."""
    values: Annotated[tyro.conf.UseAppendAction[tuple[str, ...]], tyro.conf.arg(name="set", metavar="TOML")] = ()
    """Override any setting for all jobs, as in --set edit.views=12 or --set evaluate.views=20. It can be repeated."""
    device: str | None = None
    """cpu, cuda, cuda:N or mps. By default, each worker's GPU if it has one."""
    overwrite: tyro.conf.FlagCreatePairsOff[bool] = False
    """Replace a results.csv, results.md or gallery.html that no batch wrote."""
    quiet: tyro.conf.FlagCreatePairsOff[bool] = False
    """Show only warnings and errors."""


def _overrides(flags: Flags) -> dict[str, Any]:
    model = flags.model and model_under(Path.cwd(), flags.model)
    tables: dict[str, Any] = {
        "edit": {"model": model, "preset": flags.preset, "size": flags.size, "seeds": flags.seeds},
        "train": {"size": flags.size, "steps": flags.steps},
        "evaluate": {"size": flags.size},
    }
    tables = {name: {key: value for key, value in table.items() if value is not None} for name, table in tables.items()}
    for line in flags.values:
        key, equals, value = line.partition("=")
        if not equals or key.strip().partition(".")[0] not in tables or "." not in key:
            raise InputError(f"--set {line} is not a setting. Start with edit., train. or evaluate.: edit.views=12.")
        tables = merge(tables, _setting(key, value))
    return tables


def _setting(key: str, value: str) -> dict[str, Any]:
    """The shell has usually taken the quotes off text."""
    try:
        parsed = tomllib.loads(f"value = {value}")["value"]
    except ValueError:
        parsed = value.strip()
    for name in reversed(key.strip().split(".")):
        parsed = {name: parsed}
    return parsed


def _batch(argv: Sequence[str]) -> object:
    flags = command.parse(Flags, "batch", argv)
    batch = read_batch(flags.file, flags.data_root, flags.out, _overrides(flags), flags.only)

    from gs_syncnoise.jobs.runner import run_batch, survey
    from gs_syncnoise.jobs.tables import GALLERY
    from gs_syncnoise.support.progress import Progress

    if flags.dry_run:
        return "\n".join(f"{result.status:<8} {result.job}  {result.cause}".rstrip() for result in survey(batch))
    progress = Progress(flags.quiet)
    results = run_batch(
        batch,
        workers=flags.workers,
        address=flags.address,
        device=flags.device,
        overwrite=flags.overwrite,
        progress=progress,
    )
    absent = {result.job.scene: result.cause for result in results if result.status == "absent"}
    for scene, cause in absent.items():
        progress.warn(f"{scene} is absent: {cause}")
    counts = ", ".join(f"{count} {status}" for status, count in Counter(result.status for result in results).items())
    fine = ("done", "absent") if batch.skip_absent else ("done",)
    if failed := [result for result in results if result.status not in fine]:
        print(batch.out / GALLERY)
        raise RunError(f"Jobs: {counts}." + "".join(f"\n  {result.job}: {result.cause}" for result in failed))
    progress.show(f"Jobs: {counts}.")
    return batch.out / GALLERY


def main(argv: Sequence[str] | None = None) -> int:
    return command.run(_batch, argv)


if __name__ == "__main__":
    sys.exit(main())
