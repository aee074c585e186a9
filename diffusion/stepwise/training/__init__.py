"""Fitting the network: regressions, then gradient descent as far as held-out people confirm it, then calibration."""
