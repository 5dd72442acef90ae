"""The three plots of a finding."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .document import Plot
from .report import PlotData

RED, BLUE, GREY = "#cf222e", "#0969da", "#8c959f"
NOT_FINITE = "#8250df"
PLAIN_TICKS = (-2, 4)  # powers of ten beyond which ticks share a factor, and so fit their margin
LARGEST_DRAWN = 1e150  # matplotlib's ticks overflow near the end of float64's range


def _drawable(rows: Sequence[Sequence[float]]) -> Any:
    values = np.array(rows, float)
    return np.where(np.abs(values) < LARGEST_DRAWN, values, np.nan)


def _error_map(tiles: Sequence[Sequence[float]], shape: Sequence[int], axes: Any) -> None:
    errors = _drawable(tiles)
    columns = shape[-1] if shape else 1
    rows = math.prod(shape) // columns
    most = np.nanmax(errors, initial=0.0) or 1.0
    extent = (-0.5, columns - 0.5, rows - 0.5, -0.5)
    image = axes.imshow(errors, cmap="Reds", vmin=0, vmax=most, aspect="auto", interpolation="none", extent=extent)
    image.set_cmap(image.get_cmap().with_extremes(bad=NOT_FINITE))
    axes.locator_params(integer=True, min_n_ticks=1, nbins=5)
    axes.spines[:].set_visible(False)
    axes.set(xlabel="last axis" if len(shape) > 1 else "entry", ylabel="leading axes" if len(shape) > 2 else "")
    if len(shape) == 2:
        axes.set(xlabel="column", ylabel="row")
    if len(shape) < 2:
        axes.set_yticks([])
    bar = axes.figure.colorbar(image, label="relative error" + " (purple: not finite)" * bool(np.isnan(errors).any()))
    bar.outline.set_visible(False)
    bar.ax.tick_params(labelsize=9)
    bar.formatter.set_powerlimits(PLAIN_TICKS)


def _pairs(pairs: Sequence[tuple[float, float]], axes: Any) -> None:
    analytic, numeric = _drawable(pairs).T
    axes.scatter(numeric, analytic, s=14, color=BLUE, alpha=0.6, linewidths=0)
    if len(finite := numeric[np.isfinite(numeric)]):
        ends = [min(finite.min(), 0.0), max(finite.max(), 0.0)]
        axes.plot(ends, ends, color=GREY, linewidth=1, linestyle="--", label="a right gradient", zorder=0)
        axes.legend(frameon=False, fontsize=9)
    axes.ticklabel_format(scilimits=PLAIN_TICKS)
    axes.set(xlabel="numeric", ylabel="analytic")


def _steps(steps: Sequence[tuple[float, float, float]], axes: Any) -> None:
    values = _drawable(sorted(steps))
    step, error, uncertainty = np.where(values > 0, values, np.nan).T
    axes.loglog(step, error, "o-", color=RED, markersize=4, label="|numeric − analytic|")
    axes.loglog(step, uncertainty, "o--", color=GREY, markersize=3, label="uncertainty")
    axes.minorticks_off()
    axes.legend(frameon=False, fontsize=9)
    axes.set(xlabel="step")


def plots(pictures: PlotData, shape: Sequence[int]) -> list[Plot]:
    """Those that there is data for."""
    steps = [row for row in pictures.steps if 0 < row[0] < LARGEST_DRAWN and 0 < row[1] < LARGEST_DRAWN]
    found = [
        (pictures.error_map, Plot("Where the error lies", partial(_error_map, pictures.error_map, shape))),
        (pictures.pairs, Plot("Analytic against numeric", partial(_pairs, pictures.pairs))),
        (steps, Plot("Error against step", partial(_steps, steps))),
    ]
    return [plot for data, plot in found if data]
