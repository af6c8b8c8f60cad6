"""The tools that a worker can run."""
