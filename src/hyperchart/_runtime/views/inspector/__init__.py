"""What the inspector's page shows, as JSON. `_web` serves it."""
