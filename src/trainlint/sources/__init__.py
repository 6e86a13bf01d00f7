"""Finding files and reading them. Nothing here knows about training."""
