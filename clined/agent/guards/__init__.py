"""What holds an agent to its limits: the command policy, file access and the sandbox."""
