"""Saved results as a static site, a DataFrame or a picture. Importing this needs no extra."""

from .site import is_available, write_site

__all__ = ["is_available", "write_site"]
