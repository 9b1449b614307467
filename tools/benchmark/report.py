"""Rounds of figures as the rows of a Markdown table."""

from collections.abc import Sequence
from statistics import median

from .suites import Figure

HEADER = "| Work | sankan | Against | Ratio (range) | Target |\n|---|---|---|---|---|"


def verdict(figure: Figure, ratio: float) -> str:
    low, high = figure.at_least, figure.at_most
    if low is None and high is None:
        return ""
    target = f"≥ {low:g}" if high is None else f"≤ {high:g}" if low is None else f"{low:g}–{high:g}"
    met = (low is None or ratio >= low) and (high is None or ratio <= high)
    return f"{target}: {'met' if met else 'missed'}"


def amount(values: Sequence[float]) -> str:
    value = median(values)
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}"


def row(rounds: Sequence[Figure]) -> str:
    """Ratios are taken within a round, where the machine's state is most alike."""
    first = rounds[0]
    cells = [first.work, f"{amount([figure.ours for figure in rounds])} {first.unit}", "", "", ""]
    if first.against:
        ratios = [figure.ours / figure.theirs for figure in rounds]
        cells[2:] = [
            f"{first.against}: {amount([figure.theirs for figure in rounds])}",
            f"{median(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f})",
            verdict(first, median(ratios)),
        ]
    return f"| {' | '.join(cells)} |"
