"""Hand the notebooks to a class."""
