"""Retry, redo, rewind, fork and edits, with their plans and their files."""
