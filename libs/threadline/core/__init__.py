"""The kernel: what can happen to a thread, and what to do next. No I/O, no clock, no chance.

Data flows one way. Read the files in this order:

    messages, steps   the vocabulary: conversations, effects and their results
    commands, options what a thread can be asked
    events            what a thread records, and the commit that carries them
    thread            the fold of those events
    admission         command -> events
    loop              state -> events: the model's next turn, under a `definition`
      calling           tools: listing, naming (`catalogue`) and approval
      actions           runs of one step, in place of the loop
      recovery          what follows a lost step
      endings           what a cancel or a failure closes
    ownership         which worker may write
    runs              a run as its caller sees it
"""
