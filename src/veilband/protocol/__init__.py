"""What the parties say to each other: messages, sealing, problem types and the HTTP client."""
