"""The projector: turns the log into Postgres tables.

rows         commits -> changes to rows, in their `shapes`, with no I/O
database     the one statement that writes a batch together with its position
schema       the versioned files in migrations/
projection   the loop that reads the log and feeds the database
custom       the same for a user's projection, in a schema of its own
rebuild      fills new tables in `staging` and, unless there are `losses`, has them `swap` with the old
verify       compares the log with Postgres, by `copies`, and looks for `stranded` threads
"""
