"""Which actions clinicians are seen to take. Masks are advice: every action can still be taken."""

import numpy as np

SHARE_OF_UNIFORM = 0.05


def action_mask(clinician_probs: np.ndarray) -> np.ndarray:
    """True where the clinician's probability is at least a twentieth of 1 / actions, so never all false.

    (..., actions) -> (..., actions) bool
    """
    return clinician_probs >= SHARE_OF_UNIFORM / clinician_probs.shape[-1]
