"""The `threadline` command, and the local stack that `threadline dev` supervises."""
