"""What agents remember. This is the users' side; `threadline_memory` is the service.

options    `Memory`, which gives an agent memory
events     what a scope's journal records
requests   what is asked of the service, and its replies
embeddings what it asks of the llm service
faults     its errors, as they cross the bus
memories   `Memories`, the handle on one scope
reach      `ctx.memory`, in tools and hooks
"""
