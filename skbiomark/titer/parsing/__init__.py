"""From titers as written to intervals."""
