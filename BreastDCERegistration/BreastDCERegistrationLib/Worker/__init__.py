"""The child process that runs the engine, and the messages to it."""
