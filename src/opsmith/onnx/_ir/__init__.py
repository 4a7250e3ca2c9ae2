"""A model as the passes see it. It knows nothing of files, nor of what a node computes."""
