"""TRN1xx: the training loop."""
