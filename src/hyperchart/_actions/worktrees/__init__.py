"""Git worktrees: one for the run, and one for each instance of a map that asks for them.

The journal says which commits count. Branches and folders only follow it, and are put right from it
whenever a driver takes the run up.
"""
