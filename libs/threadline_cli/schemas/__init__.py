"""Generates schemas/ from the code: `python -m threadline_cli.schemas schemas [--check]`."""
