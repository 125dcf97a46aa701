"""Erasing a thread, a user or a tenant from every store. docs/erasing.md says what goes, and what may stay.

Every tombstone is written before anything is deleted, so a second try finds all that the first had begun.

    receipts    what is asked for, and what was done
    survey      one reading of a tenant's inbox and log
    family      which threads go with those that were asked for
    journals    memories, schedules, checkpoints and the rest
    wiping      removing the bytes from NATS
    tables      counting in Postgres, where the projector does the deleting
    eraser      all of that, in order
"""
