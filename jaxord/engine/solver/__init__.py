"""Newton's method, and what it is given to maximise."""
