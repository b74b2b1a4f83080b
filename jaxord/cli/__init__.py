"""The command line: `jaxord demo`, `jaxord fit`, `jaxord scan` and `jaxord report`."""

import inspect
import json
import sys
import textwrap
import warnings
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer

import jaxord as jo
from jaxord.api.front_doors import FRONT_DOORS, check_names
from jaxord.cli import scanning
from jaxord.cli.flags import Flags, other_flags, terms
from jaxord.cli.loading import load_data
from jaxord.inference.parallel.shifts import MOST_RATIO, TOLERANCE
from jaxord.present.text import printable, test_lines
from jaxord.progress import showing

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
Output = Annotated[Path, typer.Option("--output", "-o", help="The HTML file to write.")]


def _print_version(asked: bool) -> None:
    if asked:
        print(version("jaxord"))
        raise typer.Exit


@app.callback()
def _program(
    show: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Regression for ordered and unordered categorical outcomes."""


def _with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command all the shared flags, which it receives as its first argument."""
    shared, others = dict(inspect.signature(Flags).parameters), other_flags()
    del shared["others"]
    own = list(inspect.signature(command).parameters.values())[1:]

    def run(**given: Any) -> None:
        values = {name: given.pop(name) for name in others}
        command(Flags(**{name: given.pop(name) for name in shared}, others=values), **given)

    parameters = [*shared.values(), *own, *others.values()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__name__, run.__doc__ = command.__name__, command.__doc__
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return app.command()(run)


def _fitted(
    flags: Flags, may_stream: bool, output: Path | None, also: Sequence[str] = ()
) -> jo.Fit:
    options = flags.options()
    door = FRONT_DOORS[flags.model]
    try:
        check_names(door.spec, options)
    except TypeError as error:
        raise jo.DataError(str(error)) from None
    if (
        output is not None
        and output.exists()
        and any(
            path.exists() and output.samefile(path) for path in (flags.file, *(flags.join or ()))
        )
    ):
        raise jo.DataError(f"{str(output)!r} is an input file. Write the output somewhere else.")
    streams = may_stream and not door.spec.has_cases and not flags.random_intercept
    result: jo.Fit = door.function(flags.formula, load_data(flags, streams, also), **options)
    return result


def _brant(result: jo.Fit) -> pd.DataFrame | None:
    """Brant's test, for the fits that have one."""
    try:
        return jo.brant(result)
    except jo.DataError:
        return None
    except jo.ConvergenceError as error:
        warnings.warn(f"There is no Brant test. {error}", jo.FitWarning, stacklevel=1)
        return None


def _show(result: jo.Fit, brant: pd.DataFrame | None) -> None:
    print(result)
    if brant is not None:
        print("\nBrant test of parallel slopes\n", *test_lines(brant), sep="\n")
        about = (
            "The range is across cutpoints. The shift is the most that freeing the term moves a "
            "level's mean probability in any of its groups. A departure matters if its test "
            f"rejects and the shift is above {TOLERANCE}, or above {MOST_RATIO} as a ratio."
        )
        for note in (about, *brant.attrs["notes"]):
            print("", textwrap.fill(printable(note), 100), sep="\n")


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """JSON has no NaN or infinity, so they become null."""
    return list(
        frame.astype(object)
        .where(frame.notna() & ~frame.isin([np.inf, -np.inf]), None)
        .to_dict("records")
    )


@_with_flags
def fit(
    flags: Flags,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object instead.")] = False,
    save: Annotated[Path | None, typer.Option(help="Also save the model, for jo.load.")] = None,
) -> None:
    """Fit a model to a file, and print it with its Brant test."""
    with showing(flags.progress):
        model = _fitted(flags, True, save)
        if save is not None:
            model.save(save)
        brant = _brant(model)
    if not as_json:
        _show(model, brant)
        return
    result = {
        "model": model.estimate.model.family.name,
        "formula": model.formula,
        "levels": model.levels,
        "loglik": model.loglik,
        "nobs": model.nobs,
        **_records(pd.DataFrame({"aic": [model.aic], "bic": [model.bic]}))[0],
        "parameters": _records(model.tidy()),
        "brant": None if brant is None else _records(brant.reset_index(names="term")),
        "warnings": list(model.estimate.notes),
    }
    print(json.dumps(result, indent=2, allow_nan=False))


@_with_flags
def scan(
    flags: Flags,
    exposures: Annotated[str, typer.Option(help='To add in turn: "lead,C(smoker),LBX*".')] = "",
    outcomes: Annotated[str, typer.Option(help='To fit in turn: "item1,item2" or "item*".')] = "",
    exponentiate: Annotated[bool, typer.Option("--exponentiate", help="Give ratios.")] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A .csv or .xlsx file for the table.")
    ] = None,
    plot: Annotated[Path | None, typer.Option(help="A .png, .svg or .pdf file to draw.")] = None,
) -> None:
    """Fit a model with each of many exposures added, or for each of many outcomes."""
    if bool(exposures) == bool(outcomes):
        raise jo.DataError("Give --exposures or --outcomes, and not both.")
    scanning.check_outputs(output, plot)
    patterns = terms(exposures or outcomes)
    with showing(flags.progress):
        model = _fitted(flags, False, output, patterns)
        names = scanning.matching(patterns, model, keeps_outcome=bool(outcomes))
        table = jo.scan(
            model, *((names, None) if exposures else (None, names)), exponentiate=exponentiate
        )
    print(*scanning.lines(table), sep="\n")
    scanning.write(table, output, plot)


@_with_flags
def report(flags: Flags, output: Output = Path("report.html")) -> None:
    """Fit a model to a file, check it, and write the whole analysis as one HTML page."""
    with showing(flags.progress):
        jo.report(_fitted(flags, False, output), output)
    print(f"Wrote {printable(output)}")


@app.command()
def demo(output: Output = Path("jaxord-demo.html")) -> None:
    """Analyse a table from the Youth Tobacco Survey, and write its report."""
    print(
        'Youth Tobacco Survey, South Carolina 2005–07: "does smoking make young people look '
        'cool?"\n'
    )
    levels = ["definitely yes", "probably yes", "probably not", "definitely not"]
    data = jo.read(Path(__file__).with_name("youth_tobacco.csv"))
    result = jo.ordinal(
        "looks_cool ~ gender", data, levels=levels, base={"gender": "male"}, freq_weights="count"
    )
    _show(result, jo.brant(result))
    jo.report(result, output)
    print(f"\nWrote the whole analysis to {printable(output)}")


def main() -> None:
    """Results go to standard output. Bad input exits with 2 and its message."""
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    warnings.showwarning = lambda message, *_, **__: print(
        f"Warning: {printable(message)}", file=sys.stderr
    )
    try:
        app()
    except (jo.DataError, jo.ConvergenceError, OSError) as error:
        print(f"Error: {printable(error)}", file=sys.stderr)
        sys.exit(2)
