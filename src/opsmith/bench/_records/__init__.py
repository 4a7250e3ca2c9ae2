"""What a run measured: its figures, its files, and how it differs from another run."""
