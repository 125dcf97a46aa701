"""From a thread's state, its next events. Like the kernel beneath it, this does no I/O.

Everything is read from the fold, so a run carries on under whatever prompt, model, tools and plugins are deployed when
it wakes. Each function may be called again at any point, and adds only what is still missing.

    queueing      which run moves, and what a message to a busy thread does
    turns         reason and act, under a `definition`
      calling       tools: listing, approval, questions
      delegation    agents as tools, and handoffs
      hooks         plugins' say at each phase
      compaction    fitting a request to the model's window
      budgets       what a call may spend
    actions       runs of one step, in place of turns
"""
