"""Tables for papers: what their cells say, and how each format writes them."""
