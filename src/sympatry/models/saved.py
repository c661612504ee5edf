"""Mapping a saved model on layers that it has never seen."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from sympatry.core import storage
from sympatry.core.errors import InputError
from sympatry.data.layers.layers import Layers, Rescaling
from sympatry.data.layers.opening import layer_names_in
from sympatry.data.places import Environment
from sympatry.data.rasters.layer_names import match, resolve
from sympatry.maps.outputs import require_safe_target
from sympatry.models.base import Model
from sympatry.models.training_layers import TrainingLayers


def project(
    saved: Path,
    sources: Sequence[Path],
    out: Path,
    kind: str,
    time: float | None,
    factors: Mapping[str, str],
    confirmed: Sequence[str],
    threads: int | None,
    scenario: Sequence[Path] = (),
    fills: Mapping[str, str] | None = None,
) -> Path:
    """Write one map. `scenario` replaces layers of the same name, and is what `factors` rescale.

    The units of `confirmed` layers are not questioned. `fills` mean no data in either set.
    """
    model = storage.load(saved)
    if not isinstance(model, Model):
        raise InputError(f"{saved} holds a {type(model).__name__}, which makes no maps.")
    rescale, known = (
        _as_numbers(factors, "A layer is rescaled by a number, as in bio1=0.1"),
        model.trained_on_ or TrainingLayers(),
    )
    nodata = _as_numbers(fills or {}, "No data is marked by a number, as in bio1=-999")
    dated = known.dated or time is not None

    def is_used(name: str) -> bool:
        return bool(match(name, model.layer_names()) or match(name, known.legends))

    def opened(files: Sequence[Path], rescale: Rescaling) -> Layers:
        names = layer_names_in(files, dated) if nodata else []
        layers = Layers.open(
            files,
            crs=model.crs_ or "none",
            rescale=rescale,
            lookback_months=known.lookback_months,
            dated_names=dated,
            use=is_used,
            confirm=confirmed,
            nodata={name: own for name, own in nodata.items() if match(name, names)},
        )
        return layers.coded_like(known.legends, known.categorical)

    layers = opened(sources, {} if scenario else rescale)
    inputs = [saved, *layers.files]
    if scenario:
        layers = layers.updated(future := opened(scenario, rescale))
        inputs += future.files
    for name in nodata:
        resolve(name, layers.names)
    require_safe_target(out, inputs)
    layers.require_plausible()
    return model.write_map(Environment(layers, time=time), out, kind, threads, confirmed)


def _as_numbers(factors: Mapping[str, str], rule: str) -> Rescaling:
    try:
        return {
            name: [float(number) for number in factor.strip("[]").split(",")]
            for name, factor in factors.items()
        }
    except ValueError as fault:
        raise InputError(f"{rule}: {fault}.") from None
