default_model: generic.scripted
generic: {base_url: "${PROVIDER}"}
agents:
  clerk:
    toolboxes: bench
    state: {seen: []}
    plugins:
      - ledger:
          phases: [run_start, turn_start, before_model, after_model, before_tool, after_tool, turn_end, run_end]
