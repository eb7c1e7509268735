"""Head importance, and what it says about sharing."""
