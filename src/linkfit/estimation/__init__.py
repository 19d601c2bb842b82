"""The steps from bound data to a result."""
