"""Start a worker for each backend, and have each case checked and timed on all of them."""
