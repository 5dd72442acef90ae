"""A plot as inline SVG. Neither pyplot nor any of matplotlib's settings is touched."""

import io
import math
import re
import warnings
from hashlib import sha256
from typing import Any

from ..extras import needed
from .document import Plot, visible

INCHES = (4.0, 3.0)  # three fit side by side on a laptop, with legible labels
# Room for a label and ticks of six characters. A layout engine would take as long again as the drawing.
MARGINS = {"left": 0.2, "right": 0.9, "bottom": 0.17, "top": 0.93}
MUTED = "#57606a"
# matplotlib writes a rule for `*`, which would apply to the whole page. Its ids are random, or the same in every plot.
STYLE = re.compile(r"<style.*?</style>|<!--.*?-->", re.DOTALL)
ID = re.compile(r'(?: id="|href="#|url\(#)([^")]+)')
SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def _power_of_ten(value: float, position: int | None) -> str:
    return "10" + str(round(math.log10(value))).translate(SUPERSCRIPT) if 0 < value < math.inf else ""


def _as_plain_text(figure: Any) -> None:
    """A `$` in a label is a dollar sign. A log axis gets plain ticks too, since formulas are slow to set."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if axis.get_scale() == "log":
            axis.set(major_formatter=_power_of_ten, minor_formatter="")
        axis.get_ticklabels(which="both")  # makes the ticks, so that they are found below
    for text in figure.findobj(lambda artist: hasattr(artist, "set_parse_math")):
        text.set(parse_math=False, usetex=False, text="\n".join(map(visible, text.get_text().split("\n"))))


def _with_own_ids(drawn: str) -> str:
    """Ids made from the drawing itself: the same plot gives the same text, and different plots share no id."""
    prefix = sha256(ID.sub("", drawn).encode()).hexdigest()[:8]
    numbers: dict[str, int] = {}
    return ID.sub(lambda m: m[0].removesuffix(m[1]) + f"g{prefix}-{numbers.setdefault(m[1], len(numbers))}", drawn)


def svg(plot: Plot) -> str:
    """Raises MissingExtra without matplotlib."""
    figure = needed("matplotlib.figure", "Drawing plots").Figure(figsize=INCHES, layout="none", facecolor="w")
    figure.subplots_adjust(**MARGINS)
    axes = figure.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=9, colors=MUTED)
    out = io.StringIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of glyphs that the font lacks, and of data with no range
        plot.draw(axes)
        _as_plain_text(figure)
        figure.savefig(out, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return _with_own_ids(STYLE.sub("", out.getvalue()[out.getvalue().index("<svg") :]))
