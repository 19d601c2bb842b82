"""A model as one SQL expression. Importing a module of this package needs SQLGlot."""
