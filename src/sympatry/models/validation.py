"""Scoring models on data that chose nothing: the whole model is refitted in every fold."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from sympatry.core import notebook
from sympatry.core.errors import FitError, InputError, require_choice
from sympatry.core.notes import Code, note
from sympatry.core.tables import Tables, merged
from sympatry.data.layers.layers import Layers
from sympatry.data.places import Environment
from sympatry.data.records.records import Records
from sympatry.data.records.visits import SITE
from sympatry.data.survey import Sample, Survey
from sympatry.evaluate import metrics
from sympatry.evaluate.folds import MIN_PRESENCES, Folds, Validation, fingerprint, fold_labels
from sympatry.models.base import Model, Species, as_survey, chosen_species, fitted
from sympatry.models.explain import REFIT_STRIDE, with_bands
from sympatry.models.null_scores import null_scores
from sympatry.models.thresholds import mapped_samples, split_predictions

if TYPE_CHECKING:
    from sympatry.plot.style import Drawn, Target

MIN_SCORED_FOLDS = 2
_MAIN_METRICS = ("auc", "tss", "boyce", "cor", "rmse")


@dataclass(frozen=True)
class Scores:
    """What `cross_validate` found.

    Attributes
    ----------
    metrics
        species, metric, value, sd: the mean and spread over the folds, and `null_p`.
    fold_metrics
        species, fold, metric, value.
    held_out
        row, species, fold, value: each record's prediction by the fit that did not see it.
    notes
        Why a species or a fold has no score.
    source_scores
        With several sources, each fold's AUC with and without each of them.
    fold_curves
        The response curves of each refit, from which `plot_responses` draws intervals.
    """

    metrics: pd.DataFrame
    fold_metrics: pd.DataFrame
    held_out: pd.DataFrame
    notes: pd.DataFrame
    fold_curves: pd.DataFrame
    source_scores: pd.DataFrame

    def plot(self, metrics: str | Sequence[str] | None = None, *, ax: "Target" = None) -> "Drawn":
        """Draw each fold's scores, a panel for each metric. By default, the main ones."""
        from sympatry.plot import scores, style

        if self.fold_metrics.empty:
            raise InputError("No fold has a score to draw. The scores' notes say why.")
        known = self.fold_metrics["metric"].unique().tolist()
        main = [name for name in _MAIN_METRICS if name in known][:3]
        chosen = [metrics] if isinstance(metrics, str) else metrics or main
        for name in chosen:
            require_choice("metric", name, known)
        return style.shown(scores.fold_scores(self.fold_metrics, style.leading(chosen, ax), ax), ax)

    def _repr_html_(self) -> str:
        notes = self.notes.reindex(columns=["species", "text"])
        return notebook.summary("Held-out scores: mean and sd over the folds", self.metrics, notes)


def cross_validate(
    model: Model,
    records: Records | Mapping[str, Records] | Survey,
    layers: Layers | Environment | None = None,
    species: str | Sequence[str] | None = None,
    validation: Validation | None = None,
    **options: Any,
) -> Scores:
    """Score a model on held-out folds, spatial blocks by default. Options are `Survey.of`'s."""
    validation = validation or Validation()
    survey = as_survey(records, layers, options, model)
    groups = model.groups(survey, chosen_species(survey, species))
    tables = merged(
        [
            HeldOutFold(survey, validation, fold).score(model, group)[1]
            for group in groups
            for fold in range(fold_count(survey, validation))
        ]
    )
    tests = [null_scores(model, survey, group) for group in groups]
    tests.append(one_visit_note(model, survey))
    tables = merged([summarised(tables, ["species"]), *tests])
    return Scores(*(tables.get(name, pd.DataFrame()) for name in Scores.__annotations__))


def one_visit_note(model: Model, survey: Survey) -> Tables:
    """For a model that takes repeat visits as so many surveys."""
    if not survey.records.has_visits or model.needs().occupancy(survey.records):
        return {}
    return note(
        Code.ONE_VISIT,
        "The records are repeat visits, and this model takes each miss as an absence. So it maps "
        'detection on one visit, which is lower than occupancy. For occupancy, use kind = "inla".',
    )


def fold_count(survey: Survey, validation: Validation) -> int:
    """The most folds that any species will have."""
    if (column := validation.column) is not None:
        if column not in survey.points.columns:
            raise InputError(
                f"The fold column {column!r} was not kept. Read the records with keep=[{column!r}]."
            )
        folds = survey.points.columns[column]
        if survey.records.has_visits and _splits_visits(folds, survey.records.used):
            raise InputError(
                f"The fold column {column!r} differs between visits to one site in one year, so "
                "a model would be scored on sites that it has seen. Give each site one fold."
            )
        return len(fold_labels(survey.points.columns[column]))
    return 0 if validation.method == "none" else validation.folds


def _splits_visits(folds: pd.Series, visits: pd.DataFrame) -> bool:
    keys = [visits[SITE].to_numpy(), np.floor(visits["time"].to_numpy())]
    return bool(folds.groupby(keys, dropna=False).nunique().max() > 1)


class HeldOutFold:
    """One fold. Models of the same records get the same training data, and so share fits."""

    def __init__(self, survey: Survey, validation: Validation, fold: int) -> None:
        self.survey, self.validation, self.fold = survey, validation, fold
        # Refits' curves take the final fit's rows. A copy, so that its cache ends with the fold.
        self._whole = replace(survey)
        self._splits: dict[bytes, tuple[Folds, Survey]] = {}

    def score(self, model: Model, group: Species) -> tuple[Model | None, Tables]:
        """Refit without the fold and score on it. Gives the refitted model, if there is one."""
        samples = {species: model.sample(self.survey, species) for species in group}
        scarce = [species for species in group if samples[species].support < MIN_PRESENCES]
        if len(scarce) == len(group):
            return None, {}
        folds, training = self._split(list(samples.values()))
        if self.fold >= len(folds.labels):
            return None, {}
        label = folds.labels[self.fold]
        try:
            refit = fitted(model, training, group).calibrate(training)
        except FitError as failure:
            text = f"Fold {label} has no score. Without it: {failure}"
            return None, merged([note(Code.FOLD_UNSCORED, text, name) for name in group])
        held = {name: folds.assign(own.points) == self.fold for name, own in samples.items()}
        parts, scored = [], [name for name in group if name not in scarce]
        for species, test in refit.samples(scored, lambda name: samples[name].take(held[name])):
            parts.append(_score(refit, species, test, label))
            parts += _without_each_source(model, refit, training, species, test, label)
        curves = refit.own_curves(self._whole, REFIT_STRIDE).assign(fold=label)
        return refit, merged([*parts, {"fold_curves": curves}])

    def _split(self, samples: list[Sample]) -> tuple[Folds, Survey]:
        key = fingerprint(samples)
        if key not in self._splits:
            folds = self.validation.split(samples, self.survey.seed)
            self._splits[key] = folds, self.survey.without(folds, self.fold)
        return self._splits[key]


def summarised(tables: Tables, by: list[str]) -> Tables:
    """Add the means over folds to "metrics", and average the folds' ROC curves."""
    rest = {name: table for name, table in tables.items() if name != "fold_roc"}
    if "fold_curves" in rest and "response_curves" in rest:
        rest["response_curves"] = with_bands(rest["response_curves"], rest["fold_curves"], by)
    if "held_out" not in tables:
        return rest
    tried = tables["held_out"][by].drop_duplicates().set_index(by)
    scores = tables.get("fold_metrics", pd.DataFrame(columns=[*by, "fold", "metric", "value"]))
    by_metric = scores.groupby([*by, "metric"], sort=False)["value"]
    means = by_metric.agg(value="mean", sd="std", folds="count").reset_index()
    # A mean of p-values is no p-value, so the folds' tests are combined by Fisher's method.
    tests = scores[scores["metric"] == "binomial_p"]
    logs = tests.assign(value=np.log(tests["value"].astype(float).clip(lower=1e-300)))
    sums = logs.groupby(by, sort=False)["value"].agg(["sum", "count"])
    rows = means["metric"] == "binomial_p"
    means.loc[rows, "value"] = chdtrc(2 * sums["count"].to_numpy(), -2 * sums["sum"].to_numpy())
    means.loc[rows, "sd"] = np.nan
    means = means[means.pop("folds") >= MIN_SCORED_FOLDS]
    unscored = tried[~tried.index.isin(means.set_index(by).index)].reset_index()
    why = f"There is no held-out score: fewer than {MIN_SCORED_FOLDS} folds could be scored."
    notes = unscored.merge(note(Code.UNSCORED, why)["notes"], how="cross")
    added = {"metrics": means, "notes": notes}
    if "fold_roc" in tables:
        curves = tables["fold_roc"].merge(means[by].drop_duplicates())
        mean_curves = curves.groupby([*by, "false_positive_rate"], sort=False).mean().reset_index()
        added["roc"] = mean_curves.assign(data="held-out")
    return merged([added, rest])


def training_scores(model: Model, survey: Survey) -> Tables:
    """In-sample figures of a calibrated model. They flatter it, and are labelled so."""
    parts = []
    for species, sample in mapped_samples(model, survey):
        if species in model.thresholds_:
            sides, cuts = split_predictions(model, sample, species), model.thresholds_[species]
            tables = {
                "metrics": pd.DataFrame({"metric": ["training_auc"], "value": metrics.auc(*sides)}),
                "roc": _roc(*sides).assign(data="training"),
                "thresholds": pd.DataFrame(cuts.items(), columns=["threshold", "value"]),
            }
            parts.append({name: table.assign(species=species) for name, table in tables.items()})
    return merged(parts)


def _score(model: Model, species: str, test: Sample, fold: object) -> Tables:
    if not len(test):
        return {}
    values = model.suitability_of(test.points, species)
    known = np.isfinite(values)
    own = test.is_record & known
    tables = {
        "held_out": pd.DataFrame({"row": test.points.ids[own], "fold": fold, "value": values[own]})
    }
    scores = sample_scores(model, species, test)
    if "auc" in scores:
        tables["fold_roc"] = _roc(*split_predictions(model, test, species))
    rows = [(fold, metric, value) for metric, value in scores.items()]
    tables["fold_metrics"] = pd.DataFrame(rows, columns=["fold", "metric", "value"])
    return {name: table.assign(species=species) for name, table in tables.items()}


def sample_scores(model: Model, species: str, test: Sample) -> dict[str, float]:
    """Every metric that these rows allow."""
    values = model.suitability_of(test.points, species)
    known, scores = np.isfinite(values), {}
    presences, absences = split_predictions(model, test, species)
    if len(presences) and len(absences) and species in model.thresholds_:
        available = absences if test.kind == "presence" else values[known]
        scores["auc"] = metrics.auc(presences, absences)
        if test.kind in ("presence", "binary"):  # its windows need a bounded scale
            scores["boyce"] = metrics.boyce(presences, available)
        scores |= metrics.threshold_scores(presences, absences, model.thresholds_[species])
        scores |= model.held_out_scores(test, species)
    if test.kind != "presence":
        values = model.expected(test, species)
        known = np.isfinite(values)
        scores["cor"] = metrics.correlation(values[known], test.response[known])
    if (
        test.kind == "binary"
        and known.any()
        and 0 <= values[known].min() <= values[known].max() <= 1
    ):
        scores |= metrics.probability_scores(values[known], test.present[known])
    if test.kind in ("count", "continuous") and known.any():
        scores["rmse"] = float(np.sqrt(np.mean((values[known] - test.response[known]) ** 2)))
    return {metric: value for metric, value in scores.items() if np.isfinite(value)}


def _without_each_source(
    model: Model, refit: Model, training: Survey, species: str, test: Sample, fold: object
) -> Iterator[Tables]:
    """What each source adds, and how far the map without it agrees with the map with it."""
    if not training.sources or not test.present.any() or test.present.all():
        return
    whole = split_predictions(refit, test, species)
    for source in training.sources:
        with suppress(FitError):
            without = fitted(model, training.without_source(source), species)
            sides = split_predictions(without, test, species)
            ranks = (pd.Series(np.concatenate(own)).rank().to_numpy() for own in (whole, sides))
            row = {"species": species, "source": source, "fold": fold, "auc": metrics.auc(*whole)}
            row |= {"auc_without": metrics.auc(*sides), "agreement": metrics.correlation(*ranks)}
            yield {"source_scores": pd.DataFrame([row])}


def _roc(presences: metrics.Values, absences: metrics.Values) -> pd.DataFrame:
    rates = metrics.roc(presences, absences)
    return pd.DataFrame({"false_positive_rate": metrics.ROC_STEPS, "true_positive_rate": rates})
