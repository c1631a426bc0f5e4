// A precompiled header is made from this and -include, since clang looks for its input again on each use.
