"""Plans, tallies, estimates and sizing. No I/O."""
