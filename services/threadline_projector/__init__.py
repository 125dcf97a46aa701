"""The projector: turns the log into Postgres tables.

rows         commits -> changes to rows, with no I/O
database     the one statement that writes a batch together with its position
schema       the versioned files in migrations/
projection   the loop that reads the log and feeds the database
"""
