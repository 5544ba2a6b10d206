"""The agent loop, its providers and its tools. It knows nothing of hubs."""
