"""Draws the speed-ups in a JSON file of compare.py as an SVG chart."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rows import OURS

COLOURS = ("#2166ac", "#67a9cf", "#ef8a62", "#b2182b")
TITLES = {
    "suite": "Batch 1",
    "batch-32": "Batch 32",
    "other-shapes": "Shapes that no hint named",
    "other-models": "Models outside the suite",
    "voice": "A published voice",
    "short": "Short inputs",
    "int8": "INT8",
}

Bars = dict[str, dict[str, float]]  # By row, and then by series.


def bars_of(report: dict[str, Any], group: str, engines: list[str]) -> Bars:
    """A row that failed a check has none."""
    has_threads = len(report["arguments"]["threads"]) > 1 and report["arguments"]["device"] == "cpu"

    def series(engine: str, threads: int) -> str:
        return f"{engine}, {threads} thread{'s' * (threads > 1)}" if has_threads else engine

    bars: Bars = {}
    for row in (row for row in report["rows"] if row["group"] == group):
        bars[row["name"] + " (failed)" * (not row["passed"])] = {
            series(engine, timing["threads"]): ratio
            for timing in row["timings"]
            for engine, ratio in timing["speedups"].items()
            if engine in engines and row["passed"]
        }
    means = {
        series(mean["engine"], mean["threads"]): mean["speedup"]
        for mean in report["geometric_means"]
        if mean["group"] == group and mean["engine"] in engines
    }
    return bars | {"geometric mean": means} if len(bars) > 1 and means else bars


def series_in(bars: Bars) -> list[str]:
    return list(dict.fromkeys(name for ratios in bars.values() for name in ratios))


def draw(axes: Axes, title: str, bars: Bars) -> None:
    names = series_in(bars)
    for number, name in enumerate(names):
        height = 0.8 / len(names)
        rows = [(i, ratios[name]) for i, ratios in enumerate(bars.values()) if name in ratios]
        places = [i - 0.4 + (number + 0.5) * height for i, _ in rows]
        colour = COLOURS[number % len(COLOURS)]
        drawn = axes.barh(places, [ratio for _, ratio in rows], height, color=colour, label=name)
        axes.bar_label(drawn, fmt="%.2f", padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(bars)), list(bars))
    axes.set_ylim(len(bars) - 0.5, -0.5)
    axes.margins(x=0.12)
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    axes.spines[["top", "right"]].set_visible(False)
    if len(names) > 1:
        axes.legend(frameon=False, fontsize=8, loc="lower right")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="SVG")
    parser.add_argument("--groups", nargs="+", choices=TITLES, default=list(TITLES))
    parser.add_argument("--engines", nargs="+", default=[OURS, f"{OURS} tuned"])
    args = parser.parse_args()
    report = json.loads(args.json.read_text())
    panels = {TITLES[group]: bars_of(report, group, args.engines) for group in args.groups}
    panels = {title: bars for title, bars in panels.items() if series_in(bars)}
    if not panels:
        parser.error(f"{args.json} has no speed-ups for these groups and engines")

    inches = [0.3 + len(bars) * (0.1 + 0.13 * len(series_in(bars))) for bars in panels.values()]
    figure = Figure(figsize=(7.5, 0.7 + sum(inches) + 0.3 * len(inches)), layout="constrained")
    column = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=inches)[:, 0]
    for axes, (title, bars) in zip(column, panels.items(), strict=True):
        draw(axes, title, bars)
    peer = "the fastest peer" if report["arguments"]["device"] == "cpu" else "torch.compile"
    column[-1].set_xlabel(f"times the speed of {peer}, on {report['device']['name']}")
    # Text stays text, and equal figures give equal files.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "lissom"}):
        figure.savefig(args.output, metadata={"Date": None})


if __name__ == "__main__":
    main()
