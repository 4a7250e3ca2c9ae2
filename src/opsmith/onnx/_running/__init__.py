"""From a graph to a list of calls, and the running of that list."""
