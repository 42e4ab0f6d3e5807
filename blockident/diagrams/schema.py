"""The JSON Schema of the diagram file, for editors and other programs."""

from typing import Any

from blockident.diagrams.diagram import block_types
from blockident.diagrams.file import Document


def diagram_schema() -> dict[str, Any]:
    schema, types = Document.model_json_schema(), block_types()
    # One "if" per type, not a "oneOf", so that an editor complains about the named type alone.
    schema["properties"]["blocks"]["additionalProperties"] = {
        "type": "object",
        "required": ["type"],
        "properties": {"type": {"enum": list(types)}},
        "allOf": [
            {"if": {"properties": {"type": {"const": title}}}, "then": {"$ref": f"#/$defs/{title}"}}
            for title in types
        ],
    }
    pair = {"type": "array", "items": {"type": "string"}, "minItems": 2, "maxItems": 2}
    schema["properties"]["wires"]["items"] = pair
    definitions = {title: block.model_json_schema() for title, block in types.items()}
    for title, definition in definitions.items():
        definition["properties"] = {"type": {"const": title}} | definition["properties"]
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect} | schema | {"title": "blockident diagram", "$defs": definitions}
