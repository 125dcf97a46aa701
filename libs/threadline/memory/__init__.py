"""What agents remember. This is the users' side; `threadline_memory` is the service.

options    `Memory`, which gives an agent memory
"""
