"""Tables and vendors' exports."""
