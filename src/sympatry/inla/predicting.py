"""What a fitted INLA model predicts."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from sympatry.core.errors import InputError, require_choice
from sympatry.core.families import FAMILIES
from sympatry.core.geo import Floats
from sympatry.formula import Table, as_frame, as_list
from sympatry.inla import readout, visits
from sympatry.inla.inference.posterior import Posterior
from sympatry.inla.inference.summaries import per_unit, reported
from sympatry.inla.latent.terms import Term, as_terms
from sympatry.inla.latent.vector import DETECTION
from sympatry.inla.observations.predictions import POSTERIOR_COLUMNS, Link, summarise
from sympatry.inla.places import Rows, numbers
from sympatry.inla.problems import WHOLE, relative_area


class Samples(NamedTuple):
    """Joint draws, one to a row. `mean` is the expected response at each row of X."""

    effects: pd.DataFrame
    hyperparameters: pd.DataFrame
    link: Floats
    mean: Floats


class Predicting:
    """The half of `INLA` that reads its fit."""

    terms: dict[str, Term | str | dict[str, object]] | None
    effort: str | list[str] | None
    area: str | list[str] | None
    offset: str | None
    site: str | None
    family_: str
    parts_: dict[str, Posterior]
    shift_: float
    usual_offset_: float
    feature_names_in_: NDArray[np.object_]
    effects_: pd.DataFrame
    hyperparameters_: pd.DataFrame
    curves_: Floats
    curve_names_: list[str]

    def _rows(self, X: Table) -> Rows:
        check_is_fitted(self, "parts_")
        return Rows(as_frame(X, self.feature_names_in_.tolist()))

    def _predicted_terms(self, part: Posterior, rows: Rows, field: bool) -> list[str]:
        return readout.predicted_terms(part, rows, as_list(self.effort), field)

    def _known(self, part: Posterior, rows: Rows) -> Floats | float:
        """The part of η that is not estimated. A presence-only model's offset is effort."""
        used = self.offset is not None and rows.has(self.offset) and self.family_ != "lgcp"
        return part.baseline + (rows.values(str(self.offset)) if used else self.usual_offset_)

    def _assumed_offset(self, rows: Rows) -> float:
        """What is divided out of a prediction for rows that lack the offset.

        A hurdle is not proportional to effort, so its rate per unit is that of a usual survey.
        """
        return 0.0 if self.offset is None or rows.has(self.offset) else self.usual_offset_

    def _link(self, part: Posterior, rows: Rows, field: bool) -> Link:
        projection = part.project(rows, self._predicted_terms(part, rows, field))
        mean, variance = part.link(projection, self._known(part, rows) + self.shift_)
        family = "cloglog" if self.family_ == "lgcp" else part.family
        return family, part.parameter, mean, np.sqrt(variance)

    def _predict(self, X: Table, field: bool, only_mean: bool = False) -> dict[str, Floats]:
        rows = self._rows(X)
        out = {name: np.empty(len(rows)) for name in (["mean"] if only_mean else POSTERIOR_COLUMNS)}
        for where, chunk in rows.chunks():
            links = [self._link(part, chunk, field) for part in self.parts_.values()]
            found = summarise(links, only_mean)
            if self.family_ == "occupancy" and field and not only_mean:
                part = self.parts_[WHOLE]
                found = visits.with_grain(found, part, self._predicted_terms(part, chunk, field))
            for name, values in found.items():
                out[name][where] = values
        if assumed := self._assumed_offset(rows):
            for name in out.keys() - {"link_sd"}:
                out[name] = (
                    out[name] - assumed if name == "link_mean" else out[name] / np.exp(assumed)
                )
        return out

    def posterior(self, X: Table, field: bool = True) -> pd.DataFrame:
        """link_mean and link_sd of η; mean, sd, lower and upper (95%) of the expected response.

        With `field=False` the spatial terms are left out, and X needs no places.
        """
        return pd.DataFrame(self._predict(X, field), self._rows(X).table.index, copy=False)

    def predict_suitability(self, X: Table, field: bool = True) -> Floats:
        """The posterior mean of the expected response, or of presence-only suitability."""
        return self._predict(X, field, only_mean=True)["mean"]

    def predict_maps(self, X: Table, field: bool = True) -> dict[str, Floats]:
        """suitability, sd, lower and upper, and the fields' mean on the link's scale."""
        columns = self._predict(X, field)
        maps = {"suitability": columns["mean"]} | {k: columns[k] for k in ("sd", "lower", "upper")}
        if field:
            first = next(iter(self.parts_.values()))
            maps |= readout.term_maps(first, self._rows(X), as_list(self.effort))
        return maps

    def detectability(self, X: Table) -> pd.DataFrame:
        """For each visit, the chance of detecting the species if it is there, as in `posterior`."""
        rows = self._rows(X)
        odds, sd = self._with_visits().sum_of([DETECTION], rows)
        return pd.DataFrame(summarise([("logit", 0.0, odds, sd)], False), rows.table.index)

    def occupied(self, X: Table, y: ArrayLike) -> pd.DataFrame:
        """For the training visits, a row for each site and occasion, indexed like its first visit.

        `occupancy` is what its conditions and place suggest, and `occupied` adds its own visits.
        """
        rows, part, detected = self._rows(X), self._with_visits(), numbers(y, "y") > 0
        site, first = visits.sites_of(rows, str(self.site), as_terms(self.terms))
        sites = rows.take(first)
        link = self._link(part, sites, True)
        eta = link[2] + sum(relative_area(sites, n) for n in as_list(self.area) if sites.has(n))
        odds = part.sum_of([DETECTION], rows)[0]
        columns = {
            "site": np.asarray(sites.column(str(self.site))),
            "first_visit": first,
            "visits": np.bincount(site),
            "detections": np.bincount(site, detected).astype(int),
            "occupancy": summarise([link], only_mean=True)["mean"],
            "occupied": visits.chance_occupied(part.family, eta, link[3], odds, site, detected),
        }
        return pd.DataFrame(columns, sites.table.index)

    def detection_columns(self) -> list[str]:
        """The columns on which detection depends."""
        return reported(self._with_visits())[DETECTION].design.variables

    def _with_visits(self) -> Posterior:
        check_is_fitted(self, "parts_")
        if self.family_ != "occupancy":
            raise InputError("Only a model of repeat visits knows of detection. Give it site.")
        return self.parts_[WHOLE]

    def predict_term(self, X: Table, term: str = "field") -> pd.DataFrame:
        """One term alone, on the link's scale: mean, sd, lower and upper.

        X needs only what the term uses. A smooth comes with its straight line. A hurdle's terms
        are named as in "occurrence.field" and "amount.field".
        """
        known = readout.term_names(self.parts_)
        require_choice("term", term, known)
        return readout.one_term(*known[term], self._rows(X))

    def marginal(self, name: str) -> pd.DataFrame:
        """The posterior density of an effect or a hyperparameter: columns value and density."""
        require_choice("effect or hyperparameter", name, self.curve_names_)
        curve = self.curves_[self.curve_names_.index(name)]
        return pd.DataFrame(curve.T, columns=["value", "density"])

    def sample(self, X: Table, n: int = 1000, seed: int = 0, field: bool = True) -> Samples:
        """Joint draws from the posterior, with predictions at the rows of X.

        Hyperparameters come from the integration points. Outside the mesh, the part of the field
        that the rim does not explain is drawn independently for each row.
        """
        rows, rng = self._rows(X), np.random.default_rng(seed)
        readout.require_sample_size(n, len(rows))
        effects, thetas, means = [], [], []
        for part in self.parts_.values():
            terms = self._predicted_terms(part, rows, field)
            theta, dense, link = part.draw(rows, terms, n, int(rng.integers(2**62)))
            link += self._known(part, rows) + self.shift_
            family = FAMILIES["cloglog" if self.family_ == "lgcp" else part.family]
            means.append(family.mean(link, np.exp(theta[:, -1:])))
            effects.append(per_unit(part, dense))
            thetas += [h.value(t) for h, t in zip(part.hyperparameters, theta.T, strict=True)]
        mean = np.prod(means, axis=0) / np.exp(self._assumed_offset(rows))
        return Samples(
            pd.DataFrame(np.hstack(effects), columns=self.effects_.index),
            pd.DataFrame(np.reshape(thetas, (-1, n)).T, columns=self.hyperparameters_.index),
            link if WHOLE in self.parts_ else np.log(mean),
            mean,
        )
