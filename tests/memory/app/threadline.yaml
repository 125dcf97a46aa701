default_model: generic.scripted
generic: {base_url: "${PROVIDER}"}
agents:
  guide:
    instruction: Guide.
    memory: {scope: agent, tools: false, recall: 3}
