"""The figures of docs/performance.md. `make bench` prints them all; ONLY="engine gpu" picks some."""
