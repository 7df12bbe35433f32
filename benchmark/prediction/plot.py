"""An explanation as a bar chart."""

from __future__ import annotations

import textwrap
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmark.prediction.explanation import Contribution, Explanation
from decaf.files import open_output_file

# From Okabe and Ito's palette, which stays distinct under colour blindness.
_FOR_COLOUR, _AGAINST_COLOUR = "#D55E00", "#0072B2"
_MAX_LABEL_LENGTH = 44


def draw_explanation(explanation: Explanation) -> Figure:
    """Return a figure with one panel of bars for each section of `explanation`, on a shared axis."""
    sections = dict(explanation.list_sections())
    bar_counts = [len(contributions) for contributions in sections.values()]
    with rc_context({"text.parse_math": False}):  # Names are the user's text, and may hold dollar signs.
        figure = Figure(figsize=(8, 1.2 + 0.5 * len(sections) + 0.26 * sum(bar_counts)), layout="constrained")
        panels = figure.subplots(len(sections), sharex=True, squeeze=False, height_ratios=bar_counts)[:, 0]
        for axes, (title, contributions) in zip(panels, sections.items(), strict=True):
            values, positions = [entry.log_odds for entry in contributions], range(len(contributions))
            bars = axes.barh(
                positions, values, 0.7, color=[_FOR_COLOUR if v > 0 else _AGAINST_COLOUR for v in values]
            )
            axes.bar_label(bars, fmt="%+.2f", padding=3, fontsize=8)
            axes.set_yticks(positions, list(map(_format_label, contributions)), fontsize=9)
            axes.set_ylim(len(values) - 0.5, -0.5)
            axes.set_title(title, loc="left", fontsize=10)
            axes.axvline(0, color="black", linewidth=0.8)
            axes.spines[["top", "right"]].set_visible(False)
            axes.use_sticky_edges = False
            axes.margins(x=0.12)
        panels[-1].set_xlabel(
            f"← {explanation.alternative}      contribution to the log-odds      {explanation.prediction} →"
        )
        figure.suptitle(textwrap.fill(explanation.headline, 80))
    return figure


def write_plot(explanation: Explanation, path: Path) -> None:
    """Atomically write the figure of `explanation` in the format of the suffix of `path`."""
    with open_output_file(path) as file:
        draw_explanation(explanation).savefig(file, format=path.suffix[1:].lower(), dpi=130)


def _format_label(contribution: Contribution) -> str:
    label = ": ".join(filter(None, (contribution.name, contribution.detail)))
    return label if len(label) <= _MAX_LABEL_LENGTH else f"{label[: _MAX_LABEL_LENGTH - 1]}…"
