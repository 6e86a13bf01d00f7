"""`trainlint run`: starts a program under the probe, and judges findings by what it recorded."""
