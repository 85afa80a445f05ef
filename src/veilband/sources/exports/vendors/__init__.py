"""What each vendor's files say. The rules that make days of it are in `records`."""
