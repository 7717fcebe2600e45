"""Running actions and guards: scripts, functions and agents, and the files that they declare."""
