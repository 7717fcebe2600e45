"""Workers. Postgres holds all state; Temporal only takes each driver and action to a worker with room."""
