"""Compile a kernel and run it, on the CPU or on a GPU. Knows no widget and no lesson."""
