"""How closely splats reproduce photos."""

from collections.abc import Callable, Iterable
from statistics import mean

from torch import Tensor

from gs_syncnoise.raster.render import render
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.pictures import Pictures

Measure = Callable[[Pictures, Pictures], Tensor]


def psnr(first: Pictures, second: Pictures) -> Tensor:
    return -10 * (first - second).square().mean().clamp(min=1e-10).log10()


def ssim(first: Pictures, second: Pictures) -> Tensor:
    from torchmetrics.functional.image import structural_similarity_index_measure

    return structural_similarity_index_measure(first, second, data_range=1.0)


def fidelity(splats: Splats, views: Iterable[tuple[Cameras, Tensor]], measures: dict[str, Measure]) -> dict[str, float]:
    """The mean of each measure over the views, with render and photo over black."""
    pairs = ((render(splats, camera).over(0), photo[None, :3]) for camera, photo in views)
    rows = [[float(measure(*pair)) for measure in measures.values()] for pair in pairs]
    return dict(zip(measures, map(mean, zip(*rows, strict=True)), strict=True))
