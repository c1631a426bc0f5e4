"""The child process in which native code runs, and the channel to it."""
