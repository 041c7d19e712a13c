//! What the agent and the watchdog say to each other.
