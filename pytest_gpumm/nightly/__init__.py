"""The nightly run: `python -m pytest_gpumm.nightly --help`."""
