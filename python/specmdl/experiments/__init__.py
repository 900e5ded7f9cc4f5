"""Simulations whose truth is known: the demonstrations, and the papers' experiments."""
