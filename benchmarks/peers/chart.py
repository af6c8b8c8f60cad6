"""The comparison as a picture for the docs."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

PANELS = {
    "decision p50_ms": "Decision to tool, ms (less is better)",
    "cycles per_second": "Cycles a second (more is better)",
}
OURS, OTHERS = "#c2410c", "#94a3b8"


def draw(medians: Mapping[str, Mapping[str, float]], path: Path) -> None:
    matplotlib.rcParams["svg.fonttype"] = "none"
    picture = Figure(figsize=(8, 2), layout="constrained")
    colours = [OURS if name == "Forge" else OTHERS for name in medians]
    for axes, (figure, title) in zip(picture.subplots(1, 2), PANELS.items(), strict=True):
        bars = axes.barh(list(medians), [row[figure] for row in medians.values()], color=colours)
        axes.bar_label(bars, fmt="%.3g", padding=3)
        axes.set_title(title, loc="left", fontsize=10)
        axes.set_xticks([])
        axes.tick_params(length=0)
        axes.margins(x=0.15)
        axes.invert_yaxis()
        axes.spines[:].set_visible(False)
    picture.savefig(path, metadata={"Date": None, "Creator": None})
