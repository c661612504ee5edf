"""All that a study can say, as JSON Schema, from which the app makes its forms."""

from functools import cache
from typing import Any

from pydantic.json_schema import JsonSchemaValue

from sympatry.study import analyses, kinds
from sympatry.study.config.section import Section
from sympatry.study.config.shared_settings import SharedSettings


@cache
def settings_schema() -> dict[str, object]:
    """`sections`, and `kinds` of model. A value of the format "model" is of any of those kinds."""
    sections = _inlined(SharedSettings)["properties"]
    sections |= {name: _inlined(analyses.named(name)) for name in analyses.names()}
    return {
        "sections": sections,
        "kinds": {own: _inlined(kinds.named(own)) for own in kinds.names()},
    }


def _inlined(section: type[Section]) -> JsonSchemaValue:
    whole = section.model_json_schema()
    named = whole.pop("$defs", {})

    def expand(part: Any, within: tuple[str, ...]) -> Any:
        if isinstance(part, list):
            return [expand(own, within) for own in part]
        if not isinstance(part, dict):
            return part
        own = {key: expand(value, within) for key, value in part.items() if key != "$ref"}
        if "description" in own:  # a section's is its whole docstring
            own["description"] = own["description"].partition("\n\n")[0]
        name = part.get("$ref", "").rpartition("/")[2]
        if not name or name in within:  # a section within itself is left as any value
            return own
        return expand(named[name], (*within, name)) | own

    return expand(whole, ())
