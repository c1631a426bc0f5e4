"""Check CUDA C++, by rewriting its LLVM IR so that every integer carries its true value."""
