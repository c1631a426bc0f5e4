"""The CPU back end: clang, memory of true size, and blocks of threads on every core."""
