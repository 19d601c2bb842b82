"""`python -m linkfit` is the command."""

from linkfit.cli import run

if __name__ == "__main__":
    run()
