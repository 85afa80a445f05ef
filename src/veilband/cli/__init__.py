"""The command line. Wiring only: commands import what they need when they run, so help stays quick."""
