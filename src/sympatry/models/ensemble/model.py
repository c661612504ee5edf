"""The model to pick when only the map matters."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import iadd
from typing import Annotated, Literal

import numpy as np
import pandas as pd

from sympatry.core.errors import FitError, InputError, listing, require_choice
from sympatry.core.geo import Floats
from sympatry.core.map_kinds import KINDS
from sympatry.core.notes import Code, note
from sympatry.core.storage import added, storable
from sympatry.core.tables import Tables, merged
from sympatry.data.places import Places, Points
from sympatry.data.screening import Screening
from sympatry.data.survey import Sample, Survey
from sympatry.evaluate.calibration import as_intensity, from_link, link_derivative, to_link, typical
from sympatry.evaluate.folds import INNER_FOLDS
from sympatry.evaluate.metrics import Values
from sympatry.formula import as_list
from sympatry.maps.projection import Maps
from sympatry.models.base import Model, require_records
from sympatry.models.ensemble import borrowing, habitat, weights
from sympatry.models.ensemble.members import (
    default_members,
    follows_a_gradient,
    lighter,
    named,
    votes,
)
from sympatry.models.ensemble.survey_groups import companions
from sympatry.models.explain import curves_of, importance_of
from sympatry.models.needs import Needs, named_layers

WEIGHINGS = ("skill", "equal")


@storable(
    "models.Ensemble",
    holds="members_ failures_ skill_ weights_ predictors_ kind_ companions_ habitat_ origin_ "
    "calibration_ sampling_error_",
    upgrades=[added(calibration_=None, sampling_error_=None), added(effort=None)],
)
class Ensemble(Model):
    """Several models, averaged with weights from their skill on held-out blocks.

    Parameters
    ----------
    members
        Models or estimators, in a list or by name. By default: MaxEnt (for surveys, a GLM),
        an additive model, a Gaussian process, a random forest and boosted trees. With a target
        group, the additive model also borrows from the other species.
    weights
        "skill", "equal", or a number for each member.
    spatial
        Whether the default members learn from where the records lie, beside the predictors. "auto"
        lets them, unless places could stand in for a leading predictor.
    shared_habitat
        With a target-group background, whether to give back some of the habitat that the group
        shares. False makes the correction for sampling bias complete.
    predictors
        The names of the predictors that the default members use. By default, all.
    screening
        Which predictors and rows the default members drop.
    effort
        Columns or layers that describe the visit. The default members fit them, and maps hold them
        at their usual values.

    Attributes
    ----------
    members_, weights_, skill_
        The fitted members, their weights and their held-out AUC, by name.
    calibration_, sampling_error_
        The line that calibrates the members' mean link, and that mean's standard error.
    companions_
        The species that made the target group, if it was found to mix separate surveys.
    """

    def __init__(
        self,
        members: Sequence[object] | Mapping[str, object] | None = None,
        weights: Annotated[str, WEIGHINGS] | Sequence[float] = "skill",
        spatial: bool | Literal["auto"] = "auto",
        shared_habitat: bool = True,
        predictors: Sequence[str] | None = None,
        screening: Screening | None = None,
        effort: Sequence[str] | None = None,
    ) -> None:
        self.members = members
        self.weights = weights
        self.spatial = spatial
        self.shared_habitat = shared_habitat
        self.predictors = predictors
        self.screening = screening
        self.effort = effort

    def check(self, survey: Survey, species: Sequence[str]) -> Sequence[str]:
        if self.members is not None and (
            self.predictors is not None or self.effort or not self.spatial
        ):
            raise InputError(
                "predictors, effort and spatial are settings of the default members. With members "
                "of your own, set each one's predictors and terms."
            )
        members = self._members(survey)
        self._given_weights(list(members))
        for member in members.values():
            member.check(survey, species)
        return species

    def needs(self) -> Needs:
        effort = as_list(self.effort)
        default = Needs(
            frozenset(effort), named_layers(self.predictors, *effort), cost=1.0, overhead=2.5
        )
        once = default if self.members is None else Needs.of(named(self.members).values())
        tabular = all(member.needs().tabular for member in once.models)
        return replace(once.repeated(1 + INNER_FOLDS), tabular=tabular)

    def sample(self, survey: Survey, species: str) -> Sample:
        if self.members is not None:
            return super().sample(survey, species)
        return self._members(survey)["process"].sample(survey, species)

    def _learn(self, survey: Survey) -> None:
        (species,) = self.species_
        survey, theirs = self._with_target_group(survey)
        sample = self.sample(survey, species)
        require_records(sample, species)
        borrows = (
            self.members is None
            and _corrects_bias(survey)
            and isinstance(self.weights, str)  # given numbers are for the usual five members
            and borrowing.lenders(theirs, species)["species"].nunique() >= borrowing.MIN_SPECIES
        )
        members = self._members(survey, bool(self.spatial), borrows)
        may_choose = self.members is None and self.spatial == "auto"
        if may_choose and follows_a_gradient(members, theirs, species):
            members = self._members(survey, False, borrows)
        self.kind_, given = sample.kind, self._given_weights(list(members))
        self._fit_members(members, theirs, given)
        working = {name: lighter(members[name]) for name in self.members_}
        is_plain_mean = given is not None and self.members is not None
        folds = [] if is_plain_mean else weights.refit_in_folds(working, theirs, sample, species)
        self.skill_ = weights.held_out_skill(folds if given is None else [], list(working))
        if given is None:
            presences = weights.support(sample)
            counts = votes(working, presences) if self.members is None else 1.0
            given = weights.shrunk_weights(self.skill_, presences, counts)
        self.weights_ = given[list(working)] / given[list(working)].sum()
        self.calibration_ = weights.calibration(folds, self.weights_.to_numpy())
        if self.calibration_ is not None and self.kind_ != "presence":
            # Held-out blocks tell the slope, but the level is better known from all the rows.
            expected = (member.expected(sample, species) for member in self.members_.values())
            link = self._mean(to_link(values, self.kind_) for values in expected)
            self.calibration_ = self.calibration_.centred(link, sample.response)
        self.sampling_error_ = weights.sampling_error(folds, self.weights_.to_numpy())
        # Predictors can be varied only if the map is a function of them alone, unlike a chain's.
        fits = self.members_.values()
        varied = fits if all(member.needs().tabular for member in fits) else ()
        self.predictors_ = list(dict.fromkeys(key for own in varied for key in own.predictors_))
        self._restore_habitat(survey, sample)

    def _with_target_group(self, survey: Survey) -> tuple[Survey, Survey]:
        """The survey as the ensemble reads it, and as its members do."""
        self.companions_: list[str] = []
        if self.members is not None or not _corrects_bias(survey):
            return survey, survey
        survey = replace(survey, companions=companions(survey, self.species_[0]))
        self.companions_ = sorted(survey.companions or ())
        # A site where more species were recorded had more effort, so its silence says more.
        return survey, replace(survey, background=replace(survey.background, per_record=True))

    def _fit_members(
        self, members: dict[str, Model], survey: Survey, given: pd.Series | None
    ) -> None:
        self.members_: dict[str, Model] = {}
        self.failures_: dict[str, str] = {}
        for name, member in members.items():
            try:
                if given is None or given[name] > 0:
                    self.members_[name] = weights.fit_member(member, survey, self.species_[0])
            except FitError as failure:
                self.failures_[name] = str(failure)
        if not self.members_:
            reasons = " ".join(dict.fromkeys(self.failures_.values()))
            raise FitError(f"No member of the ensemble could be fitted. {reasons}")

    def _restore_habitat(self, survey: Survey, sample: Sample) -> None:
        self.habitat_, self.origin_ = None, 0.0
        has_area = survey.environment.layers is not None or survey.background.points is not None
        if not (self.shared_habitat and _corrects_bias(survey) and has_area and self._are_plain):
            return
        area = _area(survey, sample)
        sites = sample.points.take(~sample.present)
        if self.predictors_ and min(len(sites), len(area)) >= habitat.MIN_SITES:
            self.habitat_ = habitat.SharedHabitat(
                sites, area, self.predictors_, self.skill_.mean(), survey.seed
            )
            intensity = self._log_intensity(area)
            self.origin_ = -typical(intensity[np.isfinite(intensity)])

    def _suitability(self, places: Places, species: Sequence[str]) -> dict[str, Values]:
        if self.kind_ == "presence":
            values = from_link(self._log_intensity(places), self.kind_)
        elif self.calibration_ is None:
            values = self._mean(self._opinions(places))
        else:
            values = self.calibration_(self._mean(self._links(places)))
        return {species[0]: values}

    def intensity(self, sample: Sample, species: str) -> Floats | None:
        if self.calibration_ is None and self.members is not None:
            return None
        if self.kind_ != "presence":
            return as_intensity(self.suitability(sample.points)[species], self.kind_)
        slope = 1.0 if self.calibration_ is None else self.calibration_.slope
        return np.exp(slope * self._mean(self._links(sample.points)))

    def _opinions(self, places: Places) -> list[Values]:
        return [member.suitability(places)[self.species_[0]] for member in self.members_.values()]

    def _mean(self, values: Iterable[Values]) -> Floats:
        terms = zip(self.weights_.to_numpy(), values, strict=True)
        return reduce(iadd, (weight * own for weight, own in terms))

    def _links(self, places: Places) -> Iterator[Floats]:
        return (to_link(values, self.kind_) for values in self._opinions(places))

    def _log_intensity(self, places: Places) -> Floats:
        mean = self._mean(self._links(places))
        return mean if self.habitat_ is None else mean + self.habitat_.at(places) + self.origin_

    def other_maps(self, places: Places, skip: Collection[str] = ()) -> Maps:
        maps: dict[str, Values] = {}
        if "disagreement" not in skip:
            maps["disagreement"] = np.sqrt(self._variance(self._opinions(places)))
        if "sd" not in skip and self.sampling_error_ is not None:
            maps["sd"] = self._sd(places, self.sampling_error_)
        if not {"novelty", "dissimilar"} <= set(skip):
            maps |= self._novelty(places)
        return {(self.species_[0], kind): values for kind, values in maps.items()}

    def _variance(self, values: Sequence[Values]) -> Floats:
        mean = self._mean(values)
        return self._mean((own - mean) ** 2 for own in values)

    def _sd(self, places: Places, sampling_error: float) -> Floats:
        """Refits share the members' biases, which show only in how the members differ."""
        error = np.sqrt(sampling_error**2 + self._variance([*self._links(places)]))
        if self.calibration_ is not None and self.kind_ != "presence":
            error *= self.calibration_.slope
        values = self.suitability(places)[self.species_[0]]
        return error * link_derivative(values.astype(np.float64), self.kind_)

    def _novelty(self, places: Places) -> dict[str, Values]:
        """A place is as novel as it is to any member."""
        alike, species = self._like_all_members(), self.species_[0]
        kinds = {"novelty", "dissimilar"} if alike else {"novelty"}
        asked = [alike] if alike else self.members_.values()
        offered = [member.other_maps(places, KINDS.keys() - kinds) for member in asked]
        found: dict[str, list[Values]] = {}
        for (name, kind), values in (item for own in offered for item in own.items()):
            if name == species and kind in kinds:
                found.setdefault(kind, []).append(values)
        return {kind: np.min(found[kind], axis=0) for kind in sorted(found)}

    def _like_all_members(self) -> Model | None:
        """The first member, if all have the same predictors and screening."""
        members = list(self.members_.values()) if self._are_plain else []
        chosen = [(member.predictors_, member.screening) for member in members]
        return members[0] if chosen and chosen.count(chosen[0]) == len(chosen) else None

    @property
    def _are_plain(self) -> bool:
        """Whether each member is one estimator."""
        return all(member.needs().estimator is not None for member in self.members_.values())

    def curves(self, survey: Survey, stride: int = 1) -> pd.DataFrame:
        return curves_of(self, self.predictors_, self.sample(survey, self.species_[0]), stride)

    def tables(self, survey: Survey) -> Tables:
        members = pd.DataFrame({"weight": self.weights_, "inner_auc": self.skill_})
        settings = {"members": ", ".join(self.members_)}
        alike = self._like_all_members()
        if alike:
            settings["predictors"] = ", ".join(alike.novelty_.predictors)
        if self.habitat_ is not None:
            settings["shared_habitat"] = f"{self.habitat_.share:.2f}"
        own = {
            "members": members.rename_axis("member").reset_index(),
            "settings": pd.DataFrame(settings.items(), columns=["setting", "value"]),
            "screening": pd.DataFrame(
                alike.dropped_.items() if alike else [], columns=["predictor", "reason"]
            ),
        }
        failures = [
            note(Code.MEMBER_LEFT_OUT, f"The member {name} was left out. {reason}")
            for name, reason in self.failures_.items()
        ]
        summary = note(Code.ENSEMBLE, self._summary(survey))
        return merged([own, summary, *failures, self._explained(survey)])

    def _explained(self, survey: Survey) -> Tables:
        (species,) = self.species_
        shuffled = self.sample(survey, species)
        if self.habitat_ is not None:
            # The group's sites hide the shared habitat, so shuffling is judged on the map itself.
            area = _area(survey, shuffled)
            values = self.suitability(area)[species].astype(float)
            shuffled = Sample(area, values, "continuous").take(values > 0)
        return {
            "response_curves": self.own_curves(survey),
            "importance": importance_of(self, self.predictors_, shuffled, survey.seed),
        }

    def _summary(self, survey: Survey) -> str:
        """What was done, in a sentence."""
        if self.skill_.notna().any():
            weighed = "weighted by their skill on held-out blocks"
        elif isinstance(self.weights, str):
            weighed = "weighted equally" if self.weights_.nunique() == 1 else "with preset weights"
        else:
            weighed = "with the weights given"
        text = f"The ensemble averages its members ({', '.join(self.members_)}), {weighed}"
        if _corrects_bias(survey):
            text += "; it corrects sampling bias by comparing the species with its group's sites"
        if self.companions_:
            text += (
                f" (those of the {len(self.companions_)} species that share sites with it, since "
                "the others seem to come from separate surveys)"
            )
        if self.habitat_ is not None:
            text += (
                f", and counts {self.habitat_.share:.0%} of the group's own response to the "
                "predictors as habitat rather than bias"
            )
        return text + "."

    def _members(
        self, survey: Survey, spatial: bool = True, borrows: bool = False
    ) -> dict[str, Model]:
        if self.members is not None:
            return named(self.members)
        return default_members(
            survey.records.kind, spatial, self.predictors, self.screening, self.effort, borrows
        )

    def _given_weights(self, names: list[str]) -> pd.Series | None:
        if isinstance(self.weights, str):
            require_choice("way to weigh members", self.weights, WEIGHINGS)
            return None if self.weights == "skill" else pd.Series(1.0, index=names)
        given = np.asarray(self.weights, dtype=np.float64)
        if given.shape != (len(names),) or not (given.min() >= 0 and 0 < given.sum() < np.inf):
            raise InputError(
                f"The ensemble's weights are {list(self.weights)}. Give one for each of "
                f"{listing(names)}, none negative and not all 0."
            )
        return pd.Series(given, index=names)


def _area(survey: Survey, sample: Sample) -> Points:
    return survey.random_background(near=sample.points.take(sample.present))


def _corrects_bias(survey: Survey) -> bool:
    return survey.records.kind == "presence" and survey.background.method == "target-group"
