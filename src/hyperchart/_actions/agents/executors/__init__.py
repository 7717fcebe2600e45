"""The executors that come with Hyperchart, one for each client."""
