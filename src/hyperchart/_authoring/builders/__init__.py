"""What an author calls to build a chart in Python."""
