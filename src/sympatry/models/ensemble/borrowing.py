"""A member that borrows strength from the other species of a target group.

One least-squares fit maps every species of the group against the others. Those maps are the
gradients along which the community changes, and the species is fitted to them beside the
predictors. A rare species so takes its shape from the commoner ones that it lives with.
"""

from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.linalg import blas, cholesky, lapack

from sympatry.core.geo import Floats
from sympatry.core.storage import storable
from sympatry.data.survey import Sample, Survey
from sympatry.models.encoding import Encoded, Encoding, Matrix
from sympatry.models.ensemble.learner import Target
from sympatry.models.ensemble.process import LANDMARKS, GaussianProcess
from sympatry.models.sdm import SDM

MIN_SPECIES, MOST_SPECIES = 5, 60
_MOST_ROWS = (6000, 20_000)  # presences, and records of the group
_NOISE_VARIANCE = 20.0  # against the priors, for a species' records scaled to a variance of 1


def lenders(survey: Survey, species: str) -> pd.DataFrame:
    """The site and species of each record that is not withheld, of the group's commonest."""
    rows = survey.in_group(species) & survey.allows(survey.points)
    names = survey.records.used["species"].array[rows]
    records = pd.DataFrame({"site": survey.points.sites[rows], "species": names})
    counts = records["species"].value_counts(sort=False).sort_index(key=lambda own: own.astype(str))
    return records[records["species"].isin([species, *counts.nlargest(MOST_SPECIES).index])]


@storable("models.GroupMaps")
class GroupMaps(GaussianProcess):
    """How much commoner each species is than usual, scaled so that the variances add up to 1."""

    def fit_left_out(
        self, encoding: Encoding, rows: Encoded, found: Matrix, rng: np.random.Generator
    ) -> Matrix:
        """Fit to (sites, species). Gives each site's values by a fit that did not see it.

        A species cannot then be fitted to its own noise, or to that of those recorded with it.
        """
        self.encoding_, self.origin_, self.unit_, self.evidence_ = encoding, 0.0, 1.0, np.nan
        self.relevance_ = np.ones(rows.scores.shape[1], np.float32)
        features, roots = self._features(rows, rng.permutation(len(rows))[: LANDMARKS[1]])
        # A site with many records had much effort, which says nothing of any one species.
        expected = np.outer(found.sum(axis=1), found.sum(axis=0) / found.sum())
        excess = (found - expected) / np.sqrt(found.mean(axis=0))
        precision = features @ features.T + _NOISE_VARIANCE * np.eye(len(features))
        root = lapack.dtrtri(cholesky(precision))[0].astype(np.float32)
        whitened = blas.strmm(1.0, root, features.T, side=1, overwrite_b=True)
        pull, leverage = whitened.T @ excess, np.einsum("ij,ij->i", whitened, whitened)[:, None]
        left_out = (whitened @ pull - leverage * excess) / (1 - leverage)
        unit = max(float(left_out.var(axis=0).sum()) ** 0.5, 1e-3)
        self._keep(root @ pull / unit, roots)
        return left_out / unit


@storable("models.CommunityProcess", holds="maps_")
class CommunityProcess(GaussianProcess):
    """An additive model of the predictors, plus lines and a field over the group's maps.

    Those maps have a field over the places, if `placed`.
    """

    lines, curves, surface, field, reach, focus, evidence = 0.5, 1.0, 0.0, 1.5, 1.5, 0.85, False

    def __init__(
        self, placed: bool = True, response: str = "presence", random_state: int | None = None
    ) -> None:
        self.placed = placed
        self.response = response
        self.random_state = random_state

    def fit_among(self, table: pd.DataFrame, sample: Sample, records: pd.DataFrame) -> Self:
        """`table` holds the sample's predictors, and `records` are the `lenders`."""
        rng = np.random.default_rng(self.random_state)
        self.encoding_, self.origin_, self.unit_ = Encoding(table, self.placed), 0.0, 1.0
        chosen = Target(sample.response, "presence").draw(_MOST_ROWS, rng)[0]
        rows, target = (
            self.encoding_.encode(table)[chosen],
            Target(sample.response[chosen], "presence"),
        )
        sites, first, site = np.unique(sample.points.sites[chosen], True, True)
        self.maps_ = GroupMaps(curves=0.0, surface=1.5, field=1.2, reach=0.1)
        maps = self.maps_.fit_left_out(self.encoding_, rows[first], _found(sites, records), rng)
        self._learn(self._among(rows, maps[site]), target, rng)
        return self._centred(rows, target, rng)

    def _link(self, rows: Encoded) -> Floats:
        return super()._link(self._among(rows, self.maps_._link(rows).astype(np.float32)))

    def _among(self, rows: Encoded, maps: Matrix) -> Encoded:
        """The maps take the field, as places would, and a line each, as classes would."""
        lines = np.hstack([rows.classes, maps * self.encoding_.count**0.5])
        return replace(rows, classes=lines, places=maps)


@storable("models.Borrower")
class Borrower(SDM):
    """The `SDM` of a `CommunityProcess`."""

    def _fit(
        self, estimator: CommunityProcess, table: pd.DataFrame, sample: Sample, survey: Survey
    ) -> tuple[CommunityProcess, None]:
        return estimator.fit_among(table, sample, lenders(survey, self.species_[0])), None


def _found(sites: NDArray[np.uint64], records: pd.DataFrame) -> Matrix:
    """(sites, species), of the species that were recorded at any of them."""
    records = records[records["site"].isin(sites)]
    species, names = pd.factorize(records["species"])
    found = np.zeros((len(sites), len(names)), np.float32)
    found[np.searchsorted(sites, records["site"]), species] = 1
    return found
