"""`trainlint diagnose`: from a crash log to its first cause, and to the findings behind that."""
