"""Where work runs and what it keeps in memory. It knows no mathematics."""
