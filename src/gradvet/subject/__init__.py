"""The user's call, with its containers, state, randomness and domain, as a pure function of one vector."""
