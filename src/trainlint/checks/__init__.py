"""One file per rule. A check is a query over the analysis: it does no I/O and knows no output format."""
