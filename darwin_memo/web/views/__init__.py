"""What the dashboard and the HTTP API show."""
