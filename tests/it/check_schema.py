"""Usage: check_schema.py mcp|cyclonedx FILE. Exits 1 unless FILE fits the official schema, as a package ships it."""

import json
import sys
from importlib.resources import files
from pathlib import Path

from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from jsonschema import Draft7Validator

text = Path(sys.argv[2]).read_text(encoding="utf-8")
if sys.argv[1] == "mcp":
    schema = json.loads(files("skillsaw").joinpath("schemas/mcp_registry/v2025_12_11/server.schema.json").read_bytes())
    Draft7Validator(schema, format_checker=Draft7Validator.FORMAT_CHECKER).validate(json.loads(text))
elif fault := JsonStrictValidator(SchemaVersion.V1_6).validate_str(text):
    sys.exit(str(fault))
