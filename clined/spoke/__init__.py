"""The processes that run agents, and the launchers that start them."""
