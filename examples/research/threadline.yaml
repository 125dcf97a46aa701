default_model: generic.${MODEL:qwen3}
generic:
  base_url: ${MODEL_URL:http://127.0.0.1:11434/v1}

agents:
  research:
    type: chain
    description: Answers a question with a checked report.
    sequence: [investigate, write_up]
    cumulative: true
    budget: {tokens: 200000}

  investigate:
    type: orchestrator
    agents: [librarian, analyst]
    plan_type: iterative
    plan_iterations: 4

  analyst:
    description: Compares findings and says what follows from them. It cannot look anything up.
    instruction: You are an analyst. Reason only from the findings that you are given.

  write_up:
    type: evaluator_optimizer
    generator: writer
    evaluator: editor
    max_refinements: 2

  writer:
    instruction: You are a writer. Answer the request in under 200 words, and name the note behind each claim.

  editor:
    instruction: You are an editor. A good report answers the question, and names a note for each claim.
