"""Compile CUDA so that every integer carries its true value: clang's IR, with a hook beside each step."""
