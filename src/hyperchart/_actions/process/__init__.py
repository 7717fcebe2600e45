"""Child processes: their groups, their output, and scripts as actions."""
