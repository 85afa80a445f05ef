"""The analyst's side: encrypted queries and the dashboard."""
