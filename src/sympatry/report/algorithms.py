"""Each model's algorithm and settings, in the words of a methods section."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from sympatry.report import run_summary
from sympatry.report.phrasing import between, series
from sympatry.report.results import Results

_FEATURES = {"l": "linear", "q": "quadratic", "h": "hinge", "p": "product", "t": "threshold"}
_FAMILIES = {
    "bernoulli": "Bernoulli",
    "poisson": "Poisson",
    "gaussian": "Gaussian",
    "lgcp": "Poisson point-process",
}
_GIVEN = {"formula": "the formula", "detection": "the detection formula", "offset": "the offset"}


@dataclass(frozen=True)
class _Entry:
    """A model of the study: the keys that it was given, and the values that each setting took."""

    asked: Mapping[str, object]
    fitted: Mapping[str, list[str]]
    random_terms: Mapping[str, set[str]]


def _maxent_settings(entry: _Entry) -> list[str]:
    parts, fitted = [], entry.fitted
    if tried := fitted.get("features"):
        classes = series(name for letter, name in _FEATURES.items() if letter in "".join(tried))
        parts.append(
            f"{classes} features" if len(tried) == 1 else f"features among the {classes} classes"
        )
    if penalties := [float(own) for own in fitted.get("regularization", ())]:
        parts.append(f"a regularization multiplier of {between(penalties, '{:g}'.format)}")
    if outputs := fitted.get("output"):
        parts.append(f"{' or '.join(outputs)} output")
    return parts + ["no clamping"] * (fitted.get("clamp") == ["False"])


def _regression_settings(entry: _Entry) -> list[str]:
    # The family stays "auto" where each of several sources has its own.
    chosen = [own for own in entry.fitted.get("family", ()) if own != "auto"]
    families = [_FAMILIES.get(own, own.replace("_", " ")) for own in chosen]
    parts = [f"the {' or '.join(families)} likelihood"] * bool(families)
    parts += ["penalised response curves"] * ("True" in entry.fitted.get("curves", ()))
    for key, words in _GIVEN.items():
        parts += [f"{words} {own}" for own in run_summary.values_of(entry.asked, key)]
    for term, parameters in entry.random_terms.items():
        field = "a space-time field" if "rho" in parameters else "a spatial field"
        field += f" “{term}”" * (term != "field")
        parts.append(field if "range" in parameters else f"a random effect “{term}”")
    return parts + ["a separate fit for each occasion"] * (
        entry.asked.get("occasions") == "separate"
    )


def _parameters(entry: _Entry) -> list[str]:
    given = run_summary.values_of(entry.asked, "parameters")
    parts = [f"{name} = {value}" for own in given for name, value in own.items()]
    return parts or ["its default settings"]


# By the word for a kind of model in a study. `{}` stands for the names of its estimators.
_ALGORITHMS = {
    "maxent": "MaxEnt [phillips2006; phillips2017]",
    "glm": "a generalised linear model [nelder1972]",
    "inla": "a latent Gaussian model, fitted by integrated nested Laplace approximation [rue2009]",
    "sklearn": "scikit-learn's {} [pedregosa2011]",
    "ensemble": "an ensemble of models [araujo2007]",
    "chain": "a chain of nested levels, each one's map a predictor of the next [bellamy2020]",
    "community": "a Bayesian network of interactions over single-species priors [staniczenko2017]",
    "joint": "a joint model of all the species, with latent factors [warton2015]",
    "multiscale": "a model that chooses the radius of each focal predictor",
    "fixed": "a map that was made elsewhere",
}
_SETTINGS: dict[str, Callable[[_Entry], list[str]]] = {
    "maxent": _maxent_settings,
    "glm": _regression_settings,
    "inla": _regression_settings,
    "sklearn": _parameters,
}


def algorithms(results: Results) -> list[str]:
    """A sentence for each model of the study. An algorithm is cited where it first appears."""
    entries = results.run.get("models") or {}
    sentences, cited = [], set()
    for name, asked in entries.items() if results.species else ():
        models = run_summary.model_names(results, [name])
        entry = _Entry(asked, _fitted(results, models), run_summary.random_terms(results, models))
        estimators = (own.lower() for own in entry.fitted.get("estimator", ()))
        kinds = [*run_summary.values_of(asked, "kind"), *filter(_ALGORITHMS.get, estimators)]
        parts = []
        for kind in dict.fromkeys(kinds):
            text = _ALGORITHMS.get(kind, f"a {kind} model").replace("{}", _estimators(asked))
            text = re.sub(r"(, [^[]*)? \[.*", "", text) if kind in cited else text
            settings = _SETTINGS[kind](entry) if kind in _SETTINGS else []
            parts.append(text + f", with {series(settings, 20)}" * bool(settings))
            cited.add(kind)
        opening = f"The model “{name}” was" if len(entries) > 1 else "We used"
        inner = f" It was built on {'; and on '.join(parts[1:])}." * (len(parts) > 1)
        sentences += [f"{opening} {outer}.{inner}" for outer in parts[:1]]
    return sentences


def _fitted(results: Results, models: list[str]) -> dict[str, list[str]]:
    """The values that each setting took, over the species and the levels."""
    if (table := results.tables.get("settings")) is None:
        return {}
    values = table[table["model"].isin(models)].groupby("setting", sort=False)["value"].unique()
    return {str(name): [str(value) for value in found] for name, found in values.items()}


def _estimators(asked: Mapping[str, object]) -> str:
    """Class names as words: `random forest classifier`."""
    names = dict.fromkeys(map(str, run_summary.values_of(asked, "name")))
    words = [re.sub("(?<=[a-z])(?=[A-Z][a-z])", " ", name) for name in names]
    return series(re.sub(r"\b[A-Z](?=[a-z])", lambda found: found[0].lower(), own) for own in words)
