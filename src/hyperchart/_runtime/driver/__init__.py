"""Driving a leased run: committing its facts, and carrying out its effects."""
