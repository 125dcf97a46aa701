"""What `threadline check` tries, and how it reports."""
