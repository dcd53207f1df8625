"""The rankers' and the replay's figures as tables and one HTML page."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from pipeline.evaluation.metrics import format_difference
from pipeline.evaluation.report import plot_differences
from pipeline.lab.rankers.results import ranker_table
from pipeline.lab.replay import NO_QUOTA
from pipeline.records import Json
from pipeline.reporting.page import Chapter, panels, render

_VERSUS = f"versus_{NO_QUOTA}"
_METRICS = {"clicks": "clicks on a page", "ndcg": "nDCG", "calibration": "calibration (lower is better)"}


def policy_table(figures: Json) -> list[dict[str, str]]:
    return [
        {"quota": name}
        | {metric: _cell(name, found, metric) for metric in _METRICS}
        | {"pages changed": f"{found['pages_changed']:,}", "pages short": f"{found['pages_short']:,}"}
        for name, found in figures["policies"].items()
    ]


def html_report(figures: Json) -> str:
    title = "Replay" if "policies" in figures else "Rankers"
    parts = _replay_parts(figures) if "policies" in figures else ()
    lead = "Brackets hold 95% intervals that resample users. Differences are paired."
    return render(f"{title}, {figures['from']} to {figures['to']}", lead, [*parts, *_ranker_parts(figures)])


def _replay_parts(figures: Json) -> Iterator[Chapter]:
    yield Chapter(
        "Pages under each quota",
        f"{figures['pages']:,} pages of {figures['page_size']}, ranked by {figures['ranker']}, each followed by its "
        "difference from having no quota. Calibration is the part of a page that would have to change slot to match "
        "the list's clicks. Replay only reorders what was shown: it cannot know how users would take anything else.",
        policy_table(figures),
        _differences(figures),
    )
    exposure = [
        {"slot": slot} | {name: _cell(name, found["exposure"], slot) for name, found in figures["policies"].items()}
        for slot in figures["slots"]
    ]
    yield Chapter("Slot exposure", "Each slot's share of the places.", exposure)


def _ranker_parts(figures: Json) -> Iterator[Chapter]:
    skipped = f"{figures['lists_skipped']:,} others have no click or only clicks."
    yield Chapter("Rankers", f"{figures['lists']:,} lists. {skipped}", ranker_table(figures))
    cold = f"{figures['cold_lists']:,} lists have a click on an item that had none before the test days."
    yield Chapter("Cold items", cold, ranker_table(figures, "cold"))
    yield Chapter("Retrieval", "Clicks found in the top 50 of the whole catalogue.", ranker_table(figures, "retrieval"))


def _cell(name: str, found: Json, metric: str) -> str:
    if found[metric] is None:
        return "-"
    return f"{found[metric]:.4f}" + ("" if name == NO_QUOTA else f" {format_difference(found[_VERSUS][metric])}")


def _differences(figures: Json) -> Figure:
    figure, axes = panels(list(_METRICS.values()))
    names = [name for name in figures["policies"] if name != NO_QUOTA]
    for plot, metric in zip(axes, _METRICS, strict=True):
        plot_differences(plot, names, [figures["policies"][name][_VERSUS].get(metric, {}) for name in names])
        plot.axhline(0, color="black", linewidth=1)
        plot.margins(x=0.2)
    axes[0].set_ylabel("difference from no quota")
    return figure
