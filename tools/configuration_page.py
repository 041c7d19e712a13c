#!/usr/bin/env python3
"""Writes the manual's list of configuration keys from the JSON Schema that `linewatch check --schema` prints."""

import argparse
import json
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Schema = dict[str, Any]

REPOSITORY = Path(__file__).resolve().parent.parent
SCHEMA = REPOSITORY / "examples/linewatch.schema.json"
PAGE = REPOSITORY / "docs/reference/configuration.md"

HEAD = """\
<!-- Written by tools/configuration_page.py from the doc comments in crates/core/src/config. Edit those. -->

# Configuration keys

Every key of `linewatch.toml`. [The file and its changes](changes.md) has its syntax, passwords and reloading, and
[examples/linewatch.toml](../../examples/linewatch.toml) is a whole one. A key's ending gives its unit: `_s` is seconds,
`_ms` milliseconds and `_mb` megabytes. Only a required key must be given. "By name" is a table whose keys
you choose, such as `scores = { person = 0.6 }`.
"""

# The page that explains each table's subject.
SUBJECTS = {
    "camera": "cameras.md",
    "camera.alarm": "counting.md#process-alarms",
    "camera.inspection": "inspections.md",
    "camera.line": "counting.md#rules",
    "camera.line.outside": "shapes.md#measuring",
    "camera.mask": "counting.md#rules",
    "camera.scale": "shapes.md#measuring",
    "camera.zone": "counting.md#rules",
    "clips": "history.md#clips",
    "collect": "model-changes.md#collecting-frames",
    "history": "history.md",
    "http": "http.md",
    "input": "io.md#inputs",
    "io_block": "io.md#io-blocks",
    "modbus": "modbus.md",
    "model": "models.md",
    "mqtt": "mqtt.md",
    "output": "io.md#outputs",
    "power": "power.md",
    "shifts": "counting.md#hours-and-shifts",
    "snapshots": "history.md#snapshots",
}

# The schema gives this as the maximum of every 16-bit key, also of one that takes far less.
U16_MAX = 65535

TYPE_NAMES = {"boolean": "`true` or `false`", "integer": "whole number", "number": "number", "string": "text"}


@dataclass
class Table:
    """One of the schema's definitions that has keys."""

    schema: Schema
    # Each place where it can stand in the file, as the dotted path and whether that is a list of tables.
    places: list[tuple[str, bool]] = field(default_factory=list)
    # What tells it from another table in the same place.
    qualifier: str = ""
    about: str = ""

    def headers(self) -> list[str]:
        places = sorted(self.places, key=lambda place: (place[0].count("."), place[0]))
        return [f"`[[{path}]]`" if is_list else f"`[{path}]`" for path, is_list in places]

    def path(self) -> str:
        return self.headers()[0].strip("`[]")

    def title(self) -> str:
        return self.headers()[0] + self.qualifier

    def anchor(self) -> str:
        return "#" + re.sub(r"[^\w -]", "", self.title().lower()).replace(" ", "-")


class Page:
    """The page for one schema."""

    def __init__(self, root: Schema) -> None:
        self.root = root
        self.tables: dict[str, Table] = {}
        for key, schema in root["properties"].items():
            self.find_tables(schema, key, is_list=False, about=schema["description"])

    def forms(self, schema: Schema) -> list[Schema]:
        """The alternatives that a schema allows, other than null. A reference to a table is not followed."""
        if "$ref" in schema:
            target = self.target(schema)
            return [schema] if "properties" in target else self.forms(target)
        alternatives = schema.get("anyOf") or schema.get("oneOf")
        if alternatives:
            return [form for alternative in alternatives for form in self.forms(alternative)]
        kinds = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        return [{**schema, "type": kind} for kind in kinds if kind != "null"]

    def target(self, reference: Schema) -> Schema:
        definition: Schema = self.root["$defs"][reference["$ref"].rpartition("/")[2]]
        return definition

    def find_tables(self, schema: Schema, path: str, is_list: bool, about: str) -> None:
        forms = self.forms(schema)
        for form in forms:
            if "$ref" in form:
                table = self.tables.setdefault(form["$ref"], Table(self.target(form)))
                table.places.append((path, is_list))
                if len(forms) > 1:
                    table.qualifier = f" with `{table.schema['required'][0]}`"
                table.about = about if len(forms) == len(table.places) == 1 else table.schema["description"]
                for key, inner in table.schema["properties"].items():
                    self.find_tables(inner, f"{path}.{key}", is_list=False, about=inner["description"])
            elif "items" in form:
                self.find_tables(form["items"], path, is_list=True, about=about)
            elif form.get("additionalProperties"):
                self.find_tables(form["additionalProperties"], f"{path}.NAME", is_list=False, about=about)

    def values(self, schema: Schema) -> str:
        """The types, choices and range that a key takes."""
        *most, last = [words for form in self.forms(schema) for words in self.values_of_form(form)]
        return f"{', '.join(most)} or {last}" if most else last

    def values_of_form(self, form: Schema) -> list[str]:
        if "$ref" in form:
            table = self.tables[form["$ref"]]
            return [f"[table{table.qualifier}]({table.anchor()})"]
        if "const" in form or "enum" in form:
            return [literal(choice) for choice in form.get("enum") or [form["const"]]]
        if "items" in form:
            item = self.values(form["items"]).replace("[table]", "[tables]")
            return [f"\\[{', '.join([item] * form['maxItems'])}\\]" if "maxItems" in form else f"list of {item}"]
        if "properties" in form:
            return [f"`{{ {', '.join(f'{key} = …' for key in form['properties'])} }}`"]
        if form["type"] == "object":
            return [f"{self.values(form['additionalProperties'])}, by name"]
        if form.get("maximum") in (None, U16_MAX):
            return [TYPE_NAMES[form["type"]]]
        return [f"{TYPE_NAMES[form['type']]} from {number(form['minimum'])} to {number(form['maximum'])}"]

    def row(self, key: str, schema: Schema, is_required: bool) -> str:
        # A default that is no fixed value is the last sentence of the description.
        meaning, _, stated = one_line(schema["description"]).partition(" By default ")
        forms = self.forms(schema)
        default = stated.removesuffix(".")
        if is_required:
            default = "**required**"
        elif schema.get("default") not in (None, [], {}) and not isinstance(schema["default"], dict):
            default = literal(schema["default"])
        elif schema.get("type") == "boolean":
            default = literal(False)
        choices = [choice for form in forms for choice in (self.forms(form["items"]) if "items" in form else [form])]
        unexplained = [choice for choice in choices if "const" in choice and f"`{choice['const']}`" not in meaning]
        meaning += "".join(f"<br>`{choice['const']}`: {one_line(choice['description'])}" for choice in unexplained)
        return f"| `{key}` | {self.values(schema)} | {default} | {meaning} |"

    def rows(self, table: Schema) -> str:
        required = table.get("required", [])
        keys = sorted(table["properties"], key=lambda key: (key not in required, key))
        rows = [self.row(key, table["properties"][key], key in required) for key in keys]
        return "\n".join(["| Key | Takes | Default | Meaning |", "|---|---|---|---|", *rows])

    def section(self, table: Table) -> str:
        sentences = [one_line(table.about)]
        if others := table.headers()[1:]:
            sentences.append(f"These are also the keys of {', '.join(others)}.")
        if subject := SUBJECTS.get(table.path()):
            sentences.append(f"[How it works]({subject}).")
        return f"## {table.title()}\n\n{' '.join(sentences)}\n\n{self.rows(table.schema)}\n"

    def text(self) -> str:
        tables = sorted(self.tables.values(), key=Table.path)
        return "\n".join([HEAD, self.rows(self.root) + "\n", *map(self.section, tables)])


def one_line(description: str) -> str:
    return " ".join(description.split()).replace("|", "\\|")


def number(value: float) -> str:
    """Rounded, since a 32-bit default such as 0.45 reaches the schema as 0.44999998807907104."""
    return f"{value:.6f}".rstrip("0").rstrip(".")


def literal(value: object) -> str:
    """A value as it is written in TOML."""
    return f"`{number(value) if isinstance(value, float) else json.dumps(value)}`"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if the page is stale")
    arguments = parser.parse_args()
    text = Page(json.loads(SCHEMA.read_text(encoding="utf-8"))).text()
    if not arguments.check:
        PAGE.write_text(text, encoding="utf-8")
    elif not PAGE.exists() or PAGE.read_text(encoding="utf-8") != text:
        sys.exit(f"{PAGE.relative_to(REPOSITORY)} is stale: run tools/configuration_page.py")


if __name__ == "__main__":
    main()
