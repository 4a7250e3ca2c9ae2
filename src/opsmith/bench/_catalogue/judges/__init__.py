"""How an answer is told to be right."""
