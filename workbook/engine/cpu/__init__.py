"""The CPU back end: clang, memory of true size, and a block of threads on one core."""
