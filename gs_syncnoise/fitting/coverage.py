"""Which splats have been painted, and how well, while views paint them one after another."""

import torch
from torch import Tensor

from gs_syncnoise.fitting.canvas import FAINT, Canvas
from gs_syncnoise.support.pictures import Maps, blur


class Coverage:
    """A pattern painted from afar or edge-on looks stretched from elsewhere, so a much clearer view may repaint it."""

    def __init__(self, canvas: Canvas, region: Maps) -> None:
        self._canvas, self._clarity = canvas, canvas.clarity
        self._worth = canvas.lift(region)[:, 0]
        self._painted = torch.zeros_like(self._worth)
        self._evidence = torch.zeros_like(self._worth)[:, None]

    def gain(self, view: int) -> float:
        """How much this view would improve on those that have painted."""
        rows = self._canvas.footprints[view].rows
        return float((self._clarity[view].square() - self._painted[rows].square()).clamp(min=0) @ self._worth[rows])

    def settled(self, view: int, reach: float) -> Maps:
        """1 where an earlier view painted at least half as clearly as this one would, judged over `reach` pixels."""
        footprints = self._canvas.footprints[view]
        clarities = torch.stack([self._clarity[view], self._painted[footprints.rows]], 1)
        mine, earlier = blur(footprints.blend(clarities)[None], reach).split(1, 1)
        return (5 * earlier / (mine + 1e-6) - 2).clamp(0, 1)

    def paint(self, view: int, settled: Maps, weights: Maps) -> Tensor:
        """Record that a view paints with these weights. Returns the earlier evidence that it should respect."""
        sums = self._canvas.lift(torch.cat([settled, torch.ones_like(settled), weights], 1), [view])
        respected = self._evidence * (sums[:, :1] + FAINT) / (sums[:, 1:2] + FAINT)
        self._evidence = respected + sums[:, 2:]
        if weights.any():
            rows = self._canvas.footprints[view].rows
            self._painted[rows] = self._painted[rows].maximum(self._clarity[view])
        return respected
