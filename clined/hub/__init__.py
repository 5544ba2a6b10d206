"""The hub: admits commands, appends events, feeds clients and supervises spokes."""
