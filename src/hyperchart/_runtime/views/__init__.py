"""Read-only views of charts and runs, as plain data that any host can show."""
