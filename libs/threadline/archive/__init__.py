"""The log as a file of JSON Lines: writing one, reading one, and taking one in. docs/data.md has the format."""

from threadline.archive.exporting import export_all, export_thread
from threadline.archive.reading import read_recordings

__all__ = ["export_all", "export_thread", "read_recordings"]
