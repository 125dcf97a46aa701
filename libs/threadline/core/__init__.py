"""The kernel: what can happen to a thread, and what to do next. No I/O, no clock, no chance.

Data flows one way. Read the files in this order:

    messages, steps   the vocabulary: conversations, effects and their results
    spending          budgets
    commands, options what a thread can be asked
    events            what a thread records, and the commit that carries them
    thread            the fold of those events, into each `run_state`; `step_fold` has the part about steps
    draft             the next commit, which every decision adds to
    admission         command -> events
      asking            what a person is asked, and which answers fit
      children          what a child tells its parent, in the `letters` that the fold calls for
      endings           what the end of a run closes
      state, patches    how changes to the thread's state merge
    recovery          what follows a lost step
    ownership         which worker may write
    catalogue         the tools that a model is offered
    deeds             what keeps a fork from acting twice
    runs, window      a run as its caller sees it, and a conversation as its model does

`loop` stands on these, and goes from a thread's state to its next events. `threadline.past` reads its whole record.
"""
