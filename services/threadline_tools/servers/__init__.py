"""MCP servers as toolboxes. Importing `session` imports the SDK, so `toolbox` does that only when it must."""
