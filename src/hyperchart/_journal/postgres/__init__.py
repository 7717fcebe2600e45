"""The store for many machines, and the tables of a cluster."""
