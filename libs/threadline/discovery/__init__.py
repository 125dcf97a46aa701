"""Finding registered agents by what they can do and by their types."""
