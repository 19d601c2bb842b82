"""Presentation: numbers as text, pictures, pages and SQL."""
