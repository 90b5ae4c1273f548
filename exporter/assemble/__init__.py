"""What the sources say, lined up against each other."""
