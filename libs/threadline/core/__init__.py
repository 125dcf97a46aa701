"""The kernel: what can happen to a thread, and what to do next. No I/O, no clock, no chance.

Data flows one way. Read the files in this order:

    messages, steps   the vocabulary: conversations, effects and their results
    commands          what a thread can be asked
    events            what a thread records, and the commit that carries them
    thread            the fold of those events
    admission         command -> events
    loop, recovery    state -> events: the model's next turn, and what follows a lost step
    ownership         which worker may write
    runs              a run as its caller sees it
"""
