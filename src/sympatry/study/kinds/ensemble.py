"""`kind = "ensemble"`."""

from sympatry.models import Ensemble
from sympatry.study.config.section import keys_of
from sympatry.study.kinds import InnerModel, ModelSection


@keys_of(Ensemble)
class Settings(ModelSection):
    makes = Ensemble

    members: list[InnerModel] | None = None
