"""Python source, parsed once by LibCST and lowered to the form in `ir`."""
