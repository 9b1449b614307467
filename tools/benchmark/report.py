"""Rounds of figures as the rows of Markdown tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import ClassVar

COLUMNS = "CLI", "Chat", "Completions", "Responses", "Messages", "Native", "Python"


def line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def header(*names: str) -> str:
    return f"{line(*names)}\n|{'---|' * len(names)}"


def amount(values: Sequence[float]) -> str:
    value = median(values)
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}"


@dataclass(frozen=True)
class Figure:
    """One round's comparison of `ours` with `theirs`, whose ratio may have a target."""

    HEADER: ClassVar = header("Work", "sankan", "Against", "Ratio (range)", "Target")

    work: str
    against: str
    ours: float
    theirs: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    def verdict(self, ratio: float) -> str:
        low, high = self.at_least, self.at_most
        if low is None and high is None:
            return ""
        aim = (
            f"≥ {low:g}" if high is None else f"≤ {high:g}" if low is None else f"{low:g}–{high:g}"
        )
        met = (low is None or ratio >= low) and (high is None or ratio <= high)
        return f"{aim}: {'met' if met else 'missed'}"

    def row(self, *later: "Figure") -> str:
        """Ratios are taken within a round, where the machine's state is most alike."""
        rounds = self, *later
        cells = [self.work, f"{amount([figure.ours for figure in rounds])} {self.unit}", "", "", ""]
        if self.against:
            ratios = [figure.ours / figure.theirs for figure in rounds]
            cells[2:] = [
                f"{self.against}: {amount([figure.theirs for figure in rounds])}",
                f"{median(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f})",
                self.verdict(median(ratios)),
            ]
        return line(*cells)


@dataclass(frozen=True)
class Spread:
    """One round's seconds for the same work through several interfaces, and for a peer or limit."""

    HEADER: ClassVar = header("Work, in ms", *COLUMNS, "Against")

    work: str
    ours: Mapping[str, float]  # by column
    against: str
    theirs: float

    def row(self, *later: "Spread") -> str:
        rounds = self, *later
        times = {name: amount([1e3 * spread.ours[name] for spread in rounds]) for name in self.ours}
        theirs = amount([1e3 * spread.theirs for spread in rounds])
        cells = [times.get(name, "") for name in COLUMNS]
        return line(self.work, *cells, f"{self.against}: {theirs}")
