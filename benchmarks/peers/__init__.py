"""DBOS and LangGraph on the main workload. This package runs in the peers' own environment, which has no Threadline.

Each form is a module with `lanes(setup)`: an async context manager that gives a runner for each run in flight.
"""
