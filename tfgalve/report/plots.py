"""Charts, drawn without pyplot so that they need no display and leave no global state."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tfgalve.selection.binomial import Budget, error_bound
from tfgalve.selection.forecast import Counts
from tfgalve.selection.held_out import HeldOutEvidence
from tfgalve.selection.metrics import risk_curve
from tfgalve.selection.policy import Policy, answers_and_errors, tally
from tfgalve.selection.units import Units
from tfgalve.text import percent

BLUE, GREY, RED = "#1f6fb2", "#767676", "#b3261e"


def new_charts(titles: list[str], x_label: str, y_label: str) -> tuple[Figure, list[Axes]]:
    """One panel for each title. Both axes show shares as percentages."""
    figure = Figure(figsize=(1.4 + 5 * len(titles), 3.8), layout="constrained")
    charts = list(figure.subplots(1, len(titles), squeeze=False)[0])
    for axes, title in zip(charts, titles, strict=True):
        axes.set(title=title, xlabel=x_label, ylabel=y_label)
        axes.spines[["top", "right"]].set_visible(False)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
    return figure, charts


def risk_coverage(held_out: HeldOutEvidence, budget: Budget, chosen: Policy | None) -> Figure:
    """The candidate policies on the reported split, beside plain confidence."""
    split, evidence = held_out.reported
    figure, (axes,) = new_charts([""], f"{split} images answered", "answers that are wrong")
    figure.set_size_inches(4.8, 3.4)  # Small, so that a phone can show its text.
    signals, labels = evidence.signals, evidence.labels
    plain = risk_curve(signals["margin"], signals["first_label"] == labels)
    axes.plot(plain.coverage, plain.risk, color=GREY, label="the classifier's confidence alone")
    candidates = held_out.candidates(budget)
    answered, errors = answers_and_errors(candidates.policies, evidence)
    coverage, risk = answered / evidence.images, errors / np.maximum(answered, 1)
    axes.plot(coverage, risk, color=BLUE, linewidth=2, label="this model")
    units = Units.of(evidence.groups, len(labels), evidence.blocks)
    effect = Counts.of(units, map(evidence.masks, candidates.policies)).design_effect.clip(1)
    bound = error_bound(errors / effect, answered / effect, budget.delta)
    level = percent(budget.confidence_level)
    axes.fill_between(coverage, risk, bound, color=BLUE, alpha=0.15, lw=0, label=f"{level} bound")
    axes.axhline(budget.max_error, color=RED, linestyle="--", label="budget")
    if chosen:
        seen = tally(chosen, evidence)
        axes.plot(seen.coverage, seen.error_rate, "o", color="black", label="certified point")
    top = max(2 * budget.max_error, min(plain.risk[-1] * 1.05, 5 * budget.max_error))
    axes.set(xlim=(0, 1), ylim=(0, top if chosen else max(top, plain.risk[-1] * 1.05)))
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(0.04, 1))
    return figure


def confusion_map(counts: np.ndarray) -> Figure:
    """For more classes than a table can hold: right answers in blue, wrong ones in red."""
    figure = Figure(figsize=(6.4, 5.4), layout="constrained")
    axes, answers = figure.subplots(), counts[:, :-1]
    right = np.eye(len(answers), dtype=bool)
    axes.imshow(np.where(right & (answers > 0), 1, np.nan), ListedColormap([BLUE]))
    wrong = np.where(~right & (answers > 0), answers, np.nan)
    most = max(answers[~right].max(), 2)
    shades = axes.imshow(wrong, "Reds", vmin=-most / 2, vmax=most)
    bar = figure.colorbar(shades, label="wrong answers", ticks=MaxNLocator(integer=True))
    bar.ax.set_ylim(1, most)
    axes.set(xlabel="answer, by class number", ylabel="label, by class number")
    return figure


def error_by_coverage(
    coverages: Sequence[float], panels: Mapping[str, Mapping[str, Sequence[float]]]
) -> Figure:
    """GALVE's Figures 4 to 6: in each panel, a line of errors in percent for each score."""
    figure, charts = new_charts(list(panels), "images answered", "answers that are wrong")
    for axes, lines in zip(charts, panels.values(), strict=True):
        for name, errors in lines.items():
            axes.plot(coverages, np.divide(errors, 100), "o-", label=name)
        axes.set_ylim(bottom=0)
        axes.legend(frameon=False)
    return figure


def accuracy_by_threshold(
    thresholds: Sequence[float], panels: Mapping[str, tuple[float, Mapping[str, Sequence[float]]]]
) -> Figure:
    """GWIN's Figure 3: in each panel, the accuracy in percent without GWIN, and with each kind."""
    figure, charts = new_charts(list(panels), "certainty threshold τ", "overall accuracy")
    for axes, (alone, lines) in zip(charts, panels.values(), strict=True):
        axes.axhline(alone / 100, color=GREY, linestyle="--", label="without GWIN")
        for name, accuracies in lines.items():
            axes.plot(thresholds, np.divide(accuracies, 100), "o-", label=name)
        axes.legend(frameon=False)
    return figure


def before_and_after(
    before: np.ndarray, after: np.ndarray, labels: Sequence[tuple[str, str, str]]
) -> Figure:
    """GWIN's Figure 2: up to 12 pairs, each with its first, second and true label."""
    figure = Figure(figsize=(10, 5.4), layout="constrained")
    for place, (first, second, truth) in enumerate(labels):
        axes = figure.add_subplot(3, 4, place + 1)
        pair = np.concatenate([before[place], after[place]], axis=1)
        axes.imshow(pair.squeeze(), cmap="gray", vmin=0, vmax=255)
        title, colour = f"{first} → {second}\nlabel: {truth}", "black" if second == truth else RED
        axes.set_title(title, fontsize=9, color=colour, parse_math=False)
        axes.set_axis_off()
    return figure
