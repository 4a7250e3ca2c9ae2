"""The lines of the catalogue, by subject."""
