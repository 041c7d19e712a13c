"""Checks [schema file, message] pairs from standard input, and prints the list of complaints."""

import functools
import json
import sys
from pathlib import Path

from jsonschema import Draft202012Validator


@functools.cache
def validator(path: str) -> Draft202012Validator:
    schema = json.loads(Path(path).read_text(encoding="utf-8"))
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


pairs = json.load(sys.stdin)
json.dump([error.message for path, message in pairs for error in validator(path).iter_errors(message)], sys.stdout)
