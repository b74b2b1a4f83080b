"""From a formula to coded columns."""
