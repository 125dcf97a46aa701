"""What `events` and `show` read, which of it they print, and when."""
