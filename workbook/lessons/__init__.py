"""One module for each lesson: its pictures, and the checks of its exercises."""
