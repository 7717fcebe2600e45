"""Where runs are kept: their facts, their inboxes and their files."""
