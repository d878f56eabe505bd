"""The ASV history: its names, its files, and what lets `asv run` add to it."""
