"""Replaying a history with steps left out, or under an edited chart."""
