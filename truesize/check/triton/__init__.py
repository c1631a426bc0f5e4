"""The checker for Triton: the user's own Python runs on a pretend GPU, and each launch's IR is evaluated."""
