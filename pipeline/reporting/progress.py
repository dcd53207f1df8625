"""Progress on stderr: a bar in a terminal, and one finished line in a log file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn


@contextmanager
def progress_bar(title: str, total: int, *, hidden: bool = False) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances the bar."""
    columns = title, BarColumn(), TaskProgressColumn(), TimeRemainingColumn(elapsed_when_finished=True)
    with Progress(*columns, console=Console(stderr=True, quiet=hidden), redirect_stdout=False) as progress:
        yield partial(progress.advance, progress.add_task(title, total=total))
