"""One run: reading it, leasing it and sending it commands."""
