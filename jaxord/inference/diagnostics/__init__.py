"""How well a model describes its rows."""
