"""`kind = "joint"`, whose traits are a file."""

from sympatry.data.community import read_traits
from sympatry.models import Joint, Model
from sympatry.study.config.section import keys_of
from sympatry.study.kinds import ModelSection
from sympatry.study.reader import Reader


@keys_of(Joint)
class Settings(ModelSection):
    traits: str | None = None

    def build(self, reader: Reader) -> Model:
        traits = None if self.traits is None else read_traits(reader.file(self.traits))
        return Joint(**self.arguments(Joint, reader)).set_params(traits=traits)
