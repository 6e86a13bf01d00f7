"""The rule pages and fact tables, installed as `trainlint.catalog`."""
