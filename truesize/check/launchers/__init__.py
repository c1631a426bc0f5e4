"""Check a project's CUDA files unedited: clang's CUDA mode, the real headers, and the file's own launcher."""
