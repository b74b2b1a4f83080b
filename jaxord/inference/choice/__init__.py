"""What is asked of choice models."""
