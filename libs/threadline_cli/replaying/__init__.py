"""What `threadline replay` does: it finds records, plays them to the app, and reports."""
