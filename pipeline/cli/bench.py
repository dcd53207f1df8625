"""Commands that measure this machine."""

from typing import Annotated

import typer

from pipeline.cli.common import AsJson, show
from pipeline.config.model import Precision, Preset
from pipeline.errors import InputError

bench = typer.Typer(no_args_is_help=True, help="Measure this machine on simulated data. Nothing live is touched.")

Users = Annotated[int, typer.Option(min=100, help="How many users to simulate.")]


@bench.command()
def scoring(
    context: typer.Context,
    bundle: Annotated[str | None, typer.Option(metavar="ID", help="Use this bundle, not random weights.")] = None,
    preset: Preset = "production",
    precision: Annotated[Precision | None, typer.Option(help="By default, model.precision.")] = None,
    users: Annotated[int | None, typer.Option(min=1, help="How many users to time.")] = None,
    as_json: AsJson = False,
) -> None:
    """The engine beside the padded fp32 reference and the hardware's peak."""
    from pipeline.bench.scoring import measure, untrained_predictor
    from pipeline.scoring.predictors import HstuPredictor, load_predictor

    settings = context.obj.feed.settings
    engine = precision or settings.model.precision, settings.model.kernels
    if bundle:
        predictor = load_predictor(context.obj.feed.workdir.bundles.read(bundle), "day", *engine)
    else:
        predictor = untrained_predictor(preset, *engine)
    if not isinstance(predictor, HstuPredictor):
        raise InputError(f"Bundle {bundle} serves without an encoder, so there is no engine to measure. Name another.")
    show(measure(predictor, users), as_json)


@bench.command()
def store(context: typer.Context, users: Users = 1_000_000, as_json: AsJson = False) -> None:
    """Publishing speed, bytes per user and lookup times, on a private Redis."""
    from pipeline.bench.store import measure

    show(measure(context.obj.feed.settings, users), as_json)


@bench.command("round")
def whole_round(
    context: typer.Context,
    users: Users = 100_000,
    days: Annotated[int, typer.Option(min=1, max=89, help="Days of clicks, at about six for each user.")] = 7,
    preset: Annotated[Preset | None, typer.Option(help="By default, model.preset.")] = None,
    refreshes: Annotated[int, typer.Option(min=1, max=48, help="How many in a row. The last is reported.")] = 1,
    as_json: AsJson = False,
) -> None:
    """A round from the raw log, then a refresh in which 5% of the users clicked."""
    from pipeline.bench.round import measure

    settings = context.obj.feed.settings
    model = settings.model.model_copy(update={"preset": preset or settings.model.preset})
    show(measure(settings.model_copy(update={"model": model}), users, days, refreshes), as_json)
