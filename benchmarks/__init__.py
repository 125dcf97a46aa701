"""Threadline measured against its targets and its peers. docs/performance.md gives the method."""
