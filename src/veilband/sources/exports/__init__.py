"""Wearers' exports, read as days: one module a vendor over one shared day model."""
