"""A run's files: in the home, and in a shared folder or bucket."""
