"""What the authority and the collector share: settings, databases and the HTTP server."""
