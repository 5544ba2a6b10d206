"""The machine: paths, settings, discovery, processes and logging."""
