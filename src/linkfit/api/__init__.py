"""The entry points, which read a call and hand it to estimation."""
