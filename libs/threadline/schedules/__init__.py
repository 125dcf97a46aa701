"""Cron and delayed starts, on the timers of ordinary workflows."""
