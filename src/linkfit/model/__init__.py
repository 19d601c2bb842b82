"""Models: terms and coefficients as plain data, and the way from a table to their rows."""
