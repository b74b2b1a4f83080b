"""Progress bars for long work, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

lazy from rich import progress
lazy from rich.console import Console

QUIET_SECONDS = 1.5
"""Unless a bar was asked for, work that ends sooner than this shows none."""

_wanted: ContextVar[bool | None] = ContextVar("progress", default=None)
Advance = Callable[[int], None]


@contextmanager
def showing(wanted: bool | None) -> Iterator[None]:
    """Turn bars on or off for the work inside. None leaves the choice as it stands."""
    token = _wanted.set(_wanted.get() if wanted is None else wanted)
    try:
        yield
    finally:
        _wanted.reset(token)


@contextmanager
def task(description: str, total: int | None = None) -> Iterator[Advance]:
    """Yield a function to call with each amount of work done. Tasks inside this one stay quiet."""
    wanted = _wanted.get()
    watched = (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules
    due = time.monotonic() + (0 if wanted else QUIET_SECONDS)
    done, bar = 0, None

    def advance(amount: int) -> None:
        nonlocal done, bar
        done += amount
        if bar is None and (watched if wanted is None else wanted) and time.monotonic() >= due:
            bar = _open_bar(stack, description, total, keep=bool(wanted))
        if bar is not None:
            bar(done)

    with ExitStack() as stack, showing(False):
        yield advance


def _open_bar(stack: ExitStack, description: str, total: int | None, keep: bool) -> Advance:
    # In a notebook, rich's own display would need ipywidgets. Its output cells take a terminal's.
    in_notebook = "ipykernel" in sys.modules
    console = Console(stderr=True, force_jupyter=False, force_terminal=in_notebook or None)
    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=console,
        transient=not keep,
        redirect_stdout=False,
    )
    line = stack.enter_context(display).add_task(description, total=total)
    return lambda done: display.update(line, completed=done)
