"""The layers of transformers: the standard ones, ours, and those of `com.microsoft`."""
