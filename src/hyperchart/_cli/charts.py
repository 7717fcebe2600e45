"""`check` and `schema`: the commands that need a chart and no run."""

import json

import click

from hyperchart._cli import console
from hyperchart._cli.diagnostics import diagnostic_lines
from hyperchart._cli.formatting import count
from hyperchart._service import queries
from hyperchart._settings import load_settings


@click.command()
@click.argument("file")
@console.json_option
def check(file: str, as_json: bool) -> int:
    """Find every mistake in the chart in FILE. Exits 1 if there is an error."""
    found = queries.check(file, load_settings())
    errors = sum(each.severity == "error" for each in found)
    warnings = f", {count(len(found) - errors, 'warning')}" if len(found) > errors else ""
    verdict = f"{file}: {count(errors, 'error') if errors else 'no errors'}{warnings}"
    data = {"diagnostics": [each.as_data() for each in found]}
    console.print_result(as_json, data, [*diagnostic_lines(found), verdict])
    return 1 if errors else 0


@click.command()
@console.json_option
def schema(as_json: bool) -> None:
    """Print the JSON Schema of chart documents, for editors."""
    from hyperchart._chart.document_schema import document_schema

    console.print_lines([json.dumps(document_schema(), indent=None if as_json else 2)])
