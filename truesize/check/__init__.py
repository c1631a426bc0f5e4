"""Find the first size at which a kernel breaks."""
