"""Simulation studies: stated or fitted truths, runs drawn from them, and their analyses."""
