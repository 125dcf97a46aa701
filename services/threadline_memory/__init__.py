"""The memory service: remembers, recalls, searches and forgets.

A scope's journal is the truth. Before it answers, a replica brings that scope's rows up to the journal's head, so a
read sees every earlier write, and dropped tables fill again.

    database        the connections to Postgres
    scopes          catching up, and writing
    erasing         what a tombstone means for the rows
    entries         reading by key, prefix and pattern
    words           text as the words that are searched, in any script
    full_text       search by words
    embedders       where vectors come from
    vectors         search by meaning
    conversations   search of past runs
    operations      one request, carried out
    toolboxes       the same as tools for a model, and as automatic recall
    upkeep          what is done between requests
"""
