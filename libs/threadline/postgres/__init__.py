"""Postgres, as every service meets it. The projector fills it.

connections   connecting to a schema, and what text it cannot hold
tables        reading, within a time limit
listings      a tenant's threads and runs, by filter and in pages
"""
