"""The stages of an edit that work on all views at once."""

from collections.abc import Callable
from dataclasses import replace

from torch import Tensor

from gs_syncnoise.diffusion.alignment import Alignment
from gs_syncnoise.fitting.descent import descend
from gs_syncnoise.fitting.growth import grow
from gs_syncnoise.fitting.looks import Targets
from gs_syncnoise.fitting.losses import edit_loss, misfits
from gs_syncnoise.fitting.splitting import split, too_coarse
from gs_syncnoise.pipeline.studio import Reference, Studio
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.views.matches import Matches, Surfaces, nearest_views

Lpips = Callable[[Tensor, Tensor], Tensor] | None
_SPLIT_PASSES = 5
_LEADS_WEIGHT = 8


def denoise_together(studio: Studio) -> None:
    """Edit all views from pure noise, with their noise and features aligned (Eq. 3 to 6)."""
    settings, original = studio.settings, studio.original
    timesteps = studio.denoiser.timesteps(settings.together.steps)
    with studio.progress.stage("Denoising together", len(timesteps) + 1) as tick:
        alignment = Alignment(_following_leads(original.surfaces, settings.together.leads), settings.align)
        studio.noise = alignment.noise(studio.noise, studio.seeds.of("white"))
        latents = studio.denoiser.denoise(
            original.latents, studio.noise, timesteps, text_mask=original.text_mask, alignment=alignment, tick=tick
        )
        studio.accept(studio.editor.decode(latents))


def _following_leads(surfaces: Surfaces, count: int) -> Callable[[tuple[int, int]], Matches]:
    """The leads heed no later view, so they come out as in a preview, and the later views mostly heed them."""
    leads, partners = surfaces.cameras[:count], nearest_views(surfaces.cameras)
    if len(leads):
        among = nearest_views(leads)
        partners[: len(leads)] = -1
        partners[: len(leads), : among.shape[1]] = among
    return lambda grid: surfaces.matches(grid, partners).favouring(len(leads), _LEADS_WEIGHT)


def grow_shapes(studio: Studio) -> None:
    """Add what the edited views agree on and colour cannot explain, then match again."""
    original, edited, settings = studio.original, studio.edited, studio.settings
    with studio.progress.stage("Looking for new shapes"):
        sound = studio.soundness(edited)
        views = (original.decoded, edited.nan_to_num(), sound, original.mask.float(), original.all_surfaces)
        new = grow(*views, settings.shape, studio.splats.degree)
        if new is None:
            return
        studio.grown = slice(len(studio.splats), len(studio.splats) + len(new))
        grown = Splats.join(studio.unedited, new)
        studio.extend(grown)
        studio.reference = Reference(grown, studio.chosen, studio.canvas, studio.editor, settings)
    studio.progress.note(f"The views agree on a new shape, which took {len(new):,} splats.")


def split_coarse(studio: Studio, targets: Targets) -> None:
    """Split the splats under which the edit varies, a few times over."""
    room = int(studio.settings.fit.split * int(studio.free.sum()))
    with studio.progress.stage("Splitting splats", _SPLIT_PASSES) as tick:
        for passes_left in range(_SPLIT_PASSES, 0, -1):
            rows = too_coarse(studio.splats, studio.canvas, targets, studio.free, room // passes_left // 2)
            rows = rows[(rows < studio.grown.start) | (rows >= studio.grown.stop)]
            if not len(rows):
                break
            room -= 2 * len(rows)
            studio.extend(split(studio.unedited, rows))
            tick()


def fit(studio: Studio, targets: Targets, steps: int, lpips: Lpips, name: str) -> None:
    """Gradient descent on colour, opacity and geometry."""
    generator = studio.seeds.of(name).generator()
    with studio.progress.stage("Fitting splats", steps) as tick:
        loss = edit_loss(targets, studio.reference.frames.alpha, lpips, studio.settings.fit.lpips_weight, generator)
        if len(rows := misfits(studio.splats, studio.canvas, targets, studio.free)):
            studio.reshape(descend(studio.splats, studio.cameras, loss, steps, rows, generator, tick))


def edit_again(studio: Studio, number: int) -> None:
    """Denoise renders of the edited scene from partial noise, which heals seams and fills what is left."""
    settings, seeds = studio.settings.rounds, studio.seeds.of("round").of(number)
    timesteps = studio.denoiser.timesteps(settings.steps, settings.start)
    with studio.progress.stage("Editing again", len(timesteps) + 1) as tick:
        align = studio.settings.align if settings.align_features else replace(studio.settings.align, features="off")
        alignment, current = Alignment(studio.reference.surfaces.matches, align), studio.current()
        latents = studio.denoiser.denoise(
            studio.condition(settings.condition, current),
            alignment.noise(seeds.normal_like(current), seeds.of("white")),
            timesteps,
            start=current,
            text_mask=studio.reference.text_mask,
            alignment=alignment,
            tick=tick,
        )
        studio.accept(studio.editor.decode(latents))
