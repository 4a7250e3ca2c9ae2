"""Results, comparisons and coverage as tables for a terminal."""
