"""The state that the stages of an edit share, and the few moves that they are made of."""

from dataclasses import replace
from functools import cached_property

import torch
from jaxtyping import Bool
from torch import Tensor

from gs_syncnoise.diffusion.denoise import Denoiser
from gs_syncnoise.diffusion.masks import soft_mask, to_cells
from gs_syncnoise.fitting.canvas import Canvas
from gs_syncnoise.fitting.looks import Targets, read_edit, restyle
from gs_syncnoise.models.editor import Editor, Latents
from gs_syncnoise.pipeline.settings import Condition, EditSettings
from gs_syncnoise.raster.render import Frames
from gs_syncnoise.raster.surface import surface_depth
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.selection.edges import either_side, outline
from gs_syncnoise.support.errors import RunError
from gs_syncnoise.support.pictures import Maps, Pictures, blur
from gs_syncnoise.support.progress import Progress
from gs_syncnoise.support.seeds import Seeds
from gs_syncnoise.views.matches import Surfaces

Flags = Bool[Tensor, " n"]
_OUTLINE_PIXELS, _ON_OUTLINE = 2, 0.05
"""This near a selection's outline a pixel mixes both sides, so it has this weight."""


def backdrop_for(frames: Frames) -> float:
    """Black, as scenes are trained; but grey behind an object on nothing, whose dark parts would vanish."""
    return 0.5 if float((frames.alpha[0] < 0.1).float().mean()) > 0.15 else 0.0


class Reference:
    """The unedited views of a scene: the detail to carry over, and the surfaces to match by."""

    def __init__(
        self, splats: Splats, chosen: Flags | None, canvas: Canvas, editor: Editor, settings: EditSettings
    ) -> None:
        self.editor = editor
        self.frames = canvas.render(splats)
        self.backdrop = backdrop_for(self.frames)
        self.pictures = self.frames.over(self.backdrop)
        self.latents = editor.encode(self.pictures)
        depth = surface_depth(splats, canvas.cameras, canvas.footprints)
        self.mask = torch.ones_like(depth, dtype=torch.bool) if chosen is None else outline(canvas, chosen)
        """The selection in each view; all of it if there is none."""
        self.all_surfaces = Surfaces(depth, canvas.cameras, settings.matches)
        self.surfaces = self.all_surfaces.within(self.mask)
        self.foreground = self.mask & (self.frames.alpha > 0.5)
        cells, soft = (
            to_cells(self.foreground, editor.stride),
            settings.soft_mask if chosen is None else settings.local.soft_mask,
        )
        self.text_mask = soft_mask(cells) if soft else torch.ones_like(cells)

    @cached_property
    def decoded(self) -> Pictures:
        """What comes back from the autoencoder when nothing is edited."""
        return self.editor.decode(self.latents)


class Studio:
    def __init__(
        self,
        splats: Splats,
        chosen: Flags | None,
        cameras: Cameras,
        prompt: str,
        editor: Editor,
        settings: EditSettings,
        progress: Progress,
    ) -> None:
        self.cameras, self.prompt, self.editor = cameras, prompt, editor
        self.settings, self.progress = settings, progress
        self.seeds = Seeds(str(settings.seed))
        self.denoiser = Denoiser(editor, prompt, settings.text_guidance, settings.image_guidance)
        self.unedited = splats
        """The scene as it looked, row for row with `splats`: with the same splits, and with what was grown."""
        self.splats = splats
        self.chosen = chosen
        """The selected rows, if there is a selection."""
        self.grown = slice(0, 0)
        """The rows that were grown."""
        self.canvas = Canvas(splats, cameras)
        self.original = self.reference = Reference(splats, chosen, self.canvas, editor, settings)
        self.edited = self.original.pictures
        """The editor's latest word on each view."""
        self.noise = self.seeds.of("noise").normal_like(self.original.latents)
        """Each view's starting noise. An anchor uses it again, and so draws again what the view drew at first."""

    @property
    def freezes(self) -> bool:
        return self.chosen is not None and self.settings.local.freeze

    @property
    def free(self) -> Flags:
        """The rows that may change."""
        every = torch.ones_like(self.splats.logit_opacities, dtype=torch.bool)
        return self.chosen if self.chosen is not None and self.freezes else every

    def extend(self, splats: Splats) -> None:
        """Go on with more splats, before any has been recoloured. Those added belong to the edit."""
        if self.chosen is not None:
            self.chosen = torch.cat([self.chosen, self.chosen.new_ones(len(splats) - len(self.chosen))])
        self.unedited = splats
        self.reshape(splats)

    def reshape(self, splats: Splats) -> None:
        """Go on with splats of another geometry."""
        self.splats = splats
        del self.canvas  # Frees its memory before the next is built.
        self.canvas = Canvas(splats, self.cameras)

    def current(self, views: list[int] | None = None) -> Latents:
        """The scene as it stands, as the editor sees it.

        Around a frozen selection stands what the editor last drew there. Started from surroundings that its prompt
        contradicts, it would pull the selection off colour in mending them.
        """
        pictures, which = self.canvas.render(self.splats, views).over(self.original.backdrop), views or slice(None)
        if self.freezes:
            own = self.reference.mask[which] | (self.soundness(self.edited[which], which) == 0)
            pictures = pictures.where(own, self.edited[which])
        return self.editor.encode(pictures)

    def condition(self, which: Condition, current: Latents, views: list[int] | slice = slice(None)) -> Latents:
        return current if which == "current" else self.original.latents[views]

    def soundness(self, edited: Pictures, views: list[int] | slice = slice(None)) -> Maps:
        """1 over views that may be fitted, and 0 over those that came back black or not finite."""
        solid = self.original.frames.alpha[views] > 0.9
        before, after = ((solid * pictures).amax((1, 2, 3)) for pictures in (self.original.pictures[views], edited))
        went_black = (after < 0.02) & (before > 0.1)
        sound = edited.isfinite().flatten(1).all(1) & ~went_black
        return sound.float().view(-1, 1, 1, 1).expand_as(edited[:, :1])

    def accept(self, edited: Pictures) -> None:
        """Take these as the edited views, unless most of them failed."""
        if failed := len(edited) - int(self.soundness(edited)[:, 0, 0, 0].sum()):
            problem = f"{failed} of {len(edited)} views came back from the editor black or not finite"
            if 2 * failed > len(edited):
                raise RunError(f"{problem}. Try a lower --text-guidance, another --seed, or another --model.")
            self.progress.warn(f"{problem}, and are not fitted.")
        self.edited = edited

    def targets(self, edited: Pictures, views: list[int] | slice = slice(None)) -> Targets:
        reference, keep = self.reference, self.settings.fit.keep_detail
        unedited = (reference.decoded[views], reference.frames[views], self.original.backdrop)
        frames, sound = reference.frames[views], self.soundness(edited, views)
        if not self.freezes:
            targets = read_edit(edited.nan_to_num(0, 0, 0), *unedited, torch.ones_like(sound), self.editor.stride, keep)
            return replace(targets, weights=sound)
        # Outside the selection the original is wanted, which keeps the selected splats from smearing over it.
        mask = reference.mask[views]
        inside, outside = either_side(mask, _OUTLINE_PIXELS).split(1, 1)
        region = inside.maximum(_ON_OUTLINE * mask)
        targets = read_edit(edited.nan_to_num(0, 0, 0), *unedited, region, self.editor.stride, keep)
        pictures = targets.pictures.where(mask, frames.rgb.clamp(max=1))
        return replace(targets, pictures=pictures, weights=sound * (region + outside))

    def all_targets(self) -> Targets:
        """Every view's latest edit. Views that disagree would average to a blur, so the clearest of them prevails."""
        targets = self.targets(self.edited)
        if not (power := self.settings.fit.favour_clear):
            return targets
        favour = blur(self.canvas.clarity_maps(), self.editor.stride / 2) ** power
        return replace(targets, weights=targets.weights * (0.02 + 2 * favour))

    def recolour(self, targets: Targets, steps: int) -> None:
        """Solve all colours afresh, from the unedited ones, so that no earlier pattern lingers."""
        with self.progress.stage("Solving colours", steps) as tick:
            bare = replace(self.splats, sh_dc=self.unedited.sh_dc, sh_rest=self.unedited.sh_rest)
            start = restyle(bare, self.canvas, targets, self.free)
            self.splats = self.canvas.solve(start, targets.pictures, targets.weights, steps, self.free, tick=tick)
