"""A self-contained HTML page of tables and plots."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path

import numpy as np
from jinja2 import Template
from matplotlib.axes import Axes
from matplotlib.figure import Figure

REHEARSAL = "This is a rehearsal on a past log: nobody was served these quotas, so they cannot have changed a click. "
_MOST_DAY_TICKS = 4


@dataclass(frozen=True)
class Chapter:
    title: str
    text: str
    rows: list[dict[str, str]] = field(default_factory=list)
    figure: Figure | None = None

    @property
    def image(self) -> str:
        assert self.figure
        drawn = io.BytesIO()
        self.figure.savefig(drawn, format="png", dpi=130)
        return f"data:image/png;base64,{base64.b64encode(drawn.getvalue()).decode()}"


def panels(titles: list[str]) -> tuple[Figure, list[Axes]]:
    columns = min(len(titles), 4)
    rows = -(-len(titles) // columns)
    figure = Figure(figsize=(11, 4 if columns <= 2 else 2.9 * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, number + 1) for number in range(len(titles))]
    for plot, title in zip(axes, titles, strict=True):
        plot.set_title(title, parse_math=False)
        plot.spines[["top", "right"]].set_visible(False)
    return figure, axes


def days_on_x_axis(plot: Axes, first: date, last: date) -> None:
    days, half_a_day = (last - first).days + 1, np.timedelta64(12, "h")
    ticks = [last - timedelta(age) for age in range(0, days, -(-days // _MOST_DAY_TICKS))]
    plot.set_xticks(np.array(ticks), [f"{day:%m-%d}" for day in ticks])
    plot.set(xlim=(np.datetime64(first) - half_a_day, np.datetime64(last) + half_a_day))


def legend_below(figure: Figure) -> Figure:
    """Add a legend of the first panel's lines."""
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    return figure


def render(
    title: str, lead: str, chapters: list[Chapter], *, verdicts: Sequence[str] = (), warnings: Sequence[str] = ()
) -> str:
    template = Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"), autoescape=True)
    return template.render(title=title, lead=lead, chapters=chapters, verdicts=verdicts, warnings=warnings)
