"""`heldout measure`: run a program as it is and with its leaks fixed."""
