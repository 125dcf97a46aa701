default_model: generic.${MODEL:qwen3}
generic:
  base_url: ${MODEL_URL:http://127.0.0.1:11434/v1}

agents:
  # For a conversation: whoever takes it answers its later messages too.
  desk:
    instruction: You are the receptionist. Hand the customer to whoever can help.
    handoffs: [billing, technician]

  technician:
    description: Helps with a product that does not work.
    instruction: You are the technician. Give the customer one thing to try.
    handoffs: [desk]
