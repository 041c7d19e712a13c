"""The device under test and the servers around it."""
