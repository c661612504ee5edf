"""The `sympatry` command: arguments in, messages out. Heavy imports wait until they are needed."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from sympatry import __version__, examples
from sympatry.core.errors import FitError, InputError
from sympatry.core.garbage import collect_less

if TYPE_CHECKING:
    from sympatry.study.events import Listener, Outcome

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

StudyPath = Annotated[Path, Argument(help="A study file.", metavar="STUDY")]
LayerFiles = Annotated[list[Path], Argument(help="Rasters, folders or globs.", metavar="LAYERS...")]
Jobs = Annotated[int | None, Option(help="Cores to use.  [default: all]", metavar="N", min=1)]
Names = list[str] | None


def _show_version(asked: bool) -> None:
    if asked:
        print(f"sympatry {__version__}")
        raise typer.Exit


@app.callback()
def commands(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Where a species lives, why, and where it will live."""


@app.command()
def example(
    name: Annotated[
        str,
        Argument(help=f"One of: {', '.join(examples.names())}."),
    ] = "maxent",
    folder: Annotated[
        Path | None,
        Option("--dir", help="Where to write it.  [default: sympatry-example-NAME]", metavar="DIR"),
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Write an example's simulated data and study, and run it."""
    run(examples.write_example(name, folder or f"sympatry-example-{name}"), jobs=jobs)


@app.command()
def fit(
    records: Annotated[Path, Argument(help="A table of occurrence records.", metavar="RECORDS")],
    layers: LayerFiles,
    out: Annotated[
        Path, Option(help="The folder for the study file and its results.", metavar="DIR")
    ],
    categorical: Annotated[
        Names, Option(help="A layer of classes. Repeatable.", metavar="LAYER")
    ] = None,
    scenario: Annotated[
        Names, Option(help="Layers of a scenario. Repeatable.", metavar="NAME=FILE")
    ] = None,
    only: Annotated[
        Names, Option(help="A species to model. Repeatable.", metavar="SPECIES")
    ] = None,
    response: Annotated[
        str | None, Option(help="A column of presence/absence or counts.", metavar="COLUMN")
    ] = None,
    presence_only: Annotated[
        bool, Option("--presence-only", help="No column tells presences from absences.")
    ] = False,
    crs: Annotated[
        str | None, Option("--crs", help="The records' system.  [default: longitude/latitude]")
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Fit, validate and map with MaxEnt. No study file is needed."""
    from sympatry.study.default_study import fit
    from sympatry.study.events import Monitor

    scenarios: dict[str, list[Path]] = {}
    for name, file in _pairs("--scenario", scenario, "2050=climate_2050.tif"):
        scenarios.setdefault(name, []).append(Path(file))
    keys = {"only": only, "response": response, "presence_only": presence_only, "crs": crs}
    with _progress_bars() as bars:
        outcome = fit(
            out, records, layers, scenarios, categorical or [], jobs, Monitor(bars), **keys
        )
    _conclude(outcome)


@app.command()
def check(study: StudyPath) -> None:
    """Read and check every input, and estimate what a run would take."""
    from sympatry.study import check

    print(check(study))


@app.command()
def run(
    study: StudyPath,
    out: Annotated[
        Path | None,
        Option(help="The results folder.  [default: results beside the study]", metavar="DIR"),
    ] = None,
    jobs: Jobs = None,
    scheduler: Annotated[
        str | None, Option(help="Run on this Dask scheduler.", metavar="ADDRESS")
    ] = None,
) -> None:
    """Run a study. Only what is missing or out of date is computed."""
    from sympatry.study import Study

    with _progress_bars() as bars:
        outcome = Study.read(study).run(out, jobs, scheduler, bars)
    _conclude(outcome)


@app.command()
def predict(
    model: Annotated[Path, Argument(help="A saved .sympatry model.", metavar="MODEL")],
    layers: LayerFiles,
    out: Annotated[Path, Option(help="The GeoTIFF to write.", metavar="MAP.tif")],
    kind: Annotated[str, Option(help="Such as suitability, range, novelty or sd.")] = "suitability",
    time: Annotated[
        float | None, Option(help="The year or occasion to map.", metavar="YEAR")
    ] = None,
    scenario: Annotated[
        list[Path] | None,
        Option(help="Layers that replace those of the same name. Repeatable.", metavar="FILE"),
    ] = None,
    rescale: Annotated[
        Names, Option(help="Multiply a layer, then add. Repeatable.", metavar="LAYER=FACTOR[,ADD]")
    ] = None,
    nodata: Annotated[
        Names, Option(help="Values that mean no data. Repeatable.", metavar="LAYER=VALUE[,VALUE]")
    ] = None,
    confirm: Annotated[
        Names, Option(help="A layer whose units are right. Repeatable.", metavar="LAYER")
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Map a saved model on any layers that have its predictors' names."""
    from sympatry.models.saved import project

    factors = dict(_pairs("--rescale", rescale, "bio1=0.1"))
    fills = dict(_pairs("--nodata", nodata, "bio1=-999"))
    project(model, layers, out, kind, time, factors, confirm or [], jobs, scenario or [], fills)
    print(f"Wrote {out}")


@app.command()
def gbif(
    name: Annotated[str, Argument(help="A scientific name.", metavar="NAME")],
    out: Annotated[Path, Option(help="The table of records to write.", metavar="FILE")],
    kingdom: Annotated[str | None, Option(help="To tell namesakes apart.")] = None,
    limit: Annotated[int | None, Option(help="Take only so many records.", metavar="N")] = None,
) -> None:
    """Download a species' occurrence records from GBIF."""
    from sympatry.data.gbif import download
    from sympatry.study import Notice, Progress

    def waiting(seconds: float) -> None:
        bars(Notice(f"GBIF is busy. Trying again in {seconds:,.0f} seconds."))

    with _progress_bars() as bars:
        result = download(
            name,
            out,
            kingdom=kingdom,
            limit=limit,
            progress=lambda done, total: bars(Progress("Downloading", done, total)),
            waiting=waiting,
        )
    print(result.summary())


@app.command("app")
def open_app(
    folder: Annotated[
        Path, Argument(help="Where studies and results are kept.", metavar="[FOLDER]")
    ] = Path(),
    read: Annotated[
        list[Path] | None, Option(help="Another folder to read from. Repeatable.", metavar="DIR")
    ] = None,
    port: Annotated[
        int,
        Option(
            help="The port.  [default: any free one]",
            metavar="N",
            min=0,
            max=65535,
            show_default=False,
        ),
    ] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
) -> None:
    """Make, run and read studies in your browser."""
    from sympatry.app.server import serve

    with suppress(KeyboardInterrupt):
        serve(folder, read or [], port, not no_browser)


@contextmanager
def _progress_bars() -> Iterator["Listener"]:
    """A bar for each phase, if there is a terminal to show it."""
    from sympatry.study.events import Notice, Progress, print_notices

    if not sys.stderr.isatty():
        yield print_notices
        return
    from rich import progress
    from rich.console import Console

    columns = progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
    label_and_bar = progress.Progress.get_default_columns()[:2]
    with progress.Progress(*label_and_bar, *columns, console=Console(stderr=True)) as bars:
        phases: dict[str, progress.TaskID] = {}

        def show(event: Progress | Notice) -> None:
            print_notices(event)
            if isinstance(event, Progress):
                if event.phase not in phases:
                    phases[event.phase] = bars.add_task(event.phase)
                bars.update(phases[event.phase], completed=event.done, total=event.total)

        yield show


def _conclude(outcome: "Outcome") -> None:
    for failure in outcome.failures:
        print(f"Failed: {failure}", file=sys.stderr)
    print(f"{'Done' if outcome.computed else 'Up to date'}. The report is {outcome.report}")
    if outcome.failures:
        raise typer.Exit(1)


def _pairs(option: str, given: Names, example: str) -> list[tuple[str, str]]:
    pairs = [text.partition("=")[::2] for text in given or ()]
    if not all(all(pair) for pair in pairs):
        raise InputError(f"{option} takes a name and a value, as in {option} {example}.")
    return [(name, value) for name, value in pairs]


def main() -> None:
    collect_less()
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every console can show every name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="sympatry")
    except InputError as refusal:
        _stop(str(refusal), 2)
    except FitError as failure:
        _stop(str(failure), 1)
    except (OSError, MemoryError) as fault:
        cause = str(fault) or "out of memory"
        _stop(
            f"{cause}\nNo file is half written. Mend the cause and run again, to go on from here.",
            1,
        )


def _stop(message: str, status: int) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(status)
