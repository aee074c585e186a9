"""The network: a history of the stay, and a conditional distribution for each thing that is drawn."""
