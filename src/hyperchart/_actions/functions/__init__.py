"""Users' Python functions, as actions and as guards."""
