"""`kind = "multiscale"`: any model, with each predictor at its best radius."""

from pydantic import Field

from sympatry.models import Model, MultiScale
from sympatry.study.config.data_sections import DerivedSection, Radii
from sympatry.study.config.section import arguments, keys_of
from sympatry.study.kinds import InnerModel, ModelSection
from sympatry.study.reader import Reader


@keys_of(MultiScale)
class Settings(ModelSection):
    derived: dict[str, DerivedSection] = Field(min_length=1)
    radii_km: Radii = Field([], description="The radii to try where a predictor gives none.")
    model: InnerModel = Field("maxent", validate_default=True)

    def build(self, reader: Reader) -> Model:
        scales = [own.build(name, self.radii_km) for name, own in self.derived.items()]
        return MultiScale(
            **arguments(self, MultiScale, derived=scales, model=self.model.build(reader))
        )
