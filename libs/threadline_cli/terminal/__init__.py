"""What the commands show and ask. Text from users, models and tools is always shown as text."""
