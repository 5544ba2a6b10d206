"""What a run changed in a git workspace, and taking it back. The repository is only ever read."""
