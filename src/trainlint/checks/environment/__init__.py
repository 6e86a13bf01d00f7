"""TRN5xx: pins, builds and GPUs."""
