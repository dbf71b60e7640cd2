"""The page that sums up a result."""
