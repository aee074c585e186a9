"""Judge synthetic cohorts: fidelity, utility, privacy, and the policies that they teach."""
