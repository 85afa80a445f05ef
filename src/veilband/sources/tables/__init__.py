"""Tables of true values, from files or from Python, as category codes."""
