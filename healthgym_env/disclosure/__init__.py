"""The ten-people rule: nothing that leaves the building may rest on fewer."""
