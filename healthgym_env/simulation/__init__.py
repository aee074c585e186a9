"""Batched patients, and the simulators that move them."""
