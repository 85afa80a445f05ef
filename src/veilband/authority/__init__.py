"""The authority: studies, invitations, credentials and tickets. It never sees a report."""
