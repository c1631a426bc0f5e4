"""Hand the notebooks to a class, and mark what comes back."""
