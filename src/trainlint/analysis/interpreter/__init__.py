"""A bounded abstract interpreter for the lowered form. It knows Python; `analysis.models` knows libraries."""
