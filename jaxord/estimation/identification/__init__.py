"""What the data cannot tell: aliased columns, separation and crossing curves."""
