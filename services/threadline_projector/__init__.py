"""The projector: turns the log into Postgres tables.

rows         commits -> changes to rows, with no I/O
database     the one statement that writes a batch together with its position
schema       the versioned files in migrations/
projection   the loop that reads the log and feeds the database
custom       the same for a user's projection, in a schema of its own
rebuild      fills new tables beside the old, which `swap` then replaces
verify       compares the log with Postgres, by `copies`, and looks for `stranded` threads
"""
