"""Files, frames and lazy sources as checked columns, in parts."""
