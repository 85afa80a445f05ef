"""A page on this machine that shows what the analyst's encrypted queries find."""
