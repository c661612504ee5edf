"""`kind = "fixed"`: maps made elsewhere."""

from pydantic import Field

from sympatry.models import FixedMap, Model
from sympatry.study.config.data_sections import LayersSection
from sympatry.study.config.section import Several, arguments, keys_of
from sympatry.study.kinds import ModelSection
from sympatry.study.reader import Reader


@keys_of(FixedMap, without=["source"])
class Settings(ModelSection):
    files: Several[str] = Field([], description="The maps, if they are not among the layers.")

    def build(self, reader: Reader) -> Model:
        if source := ", ".join(self.files):
            reader.sources[source] = reader.layers(LayersSection(files=self.files))
        return FixedMap(**arguments(self, FixedMap, source=source or None))
