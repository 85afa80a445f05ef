"""The command line. Wiring only.

So that help stays quick, a command imports what it needs when it runs. Names in `vb` load on first use.
"""
