default_model: generic.scripted
agents:
  first: {instruction: first, description: Goes first.}
  held: {instruction: held}
  last: {instruction: last}
  judge: {instruction: judge}
  chain:
    type: chain
    sequence: [first, held, last]
    cumulative: true
  parallel:
    type: parallel
    fan_out: [first, held]
    fan_in: last
    include_request: false
  router: {type: router, instruction: router, agents: [first, held]}
  full: {type: orchestrator, instruction: full, agents: [first, held]}
  iterative:
    type: orchestrator
    instruction: iterative
    agents: [first, held]
    plan_type: iterative
    plan_iterations: 2
  refine:
    type: evaluator_optimizer
    generator: first
    evaluator: judge
    min_rating: EXCELLENT
    max_refinements: 1
  graph:
    type: graph
    nodes: {start: first, wait: held, never: judge, end: last}
    connections:
      - {from: start, to: wait, when: {contains: first}}
      - {from: start, to: never, otherwise: true}
      - {from: wait, to: end}
      - {from: never, to: end}
  supervisor: {instruction: supervisor, agents: [first, held]}
  handoff: {instruction: handoff, handoffs: [held]}
