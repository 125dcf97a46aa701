"""Workflows: async functions that are run again against their recorded steps.

declaration   `@workflow`
context       what one may do: the `requests`, `generating`, `functions` and `memories`
replay        how its code is kept in step with its record, on `strands`
"""
