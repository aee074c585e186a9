"""The Gymnasium environments: one batch of episodes behind both the single and the vector interface."""
