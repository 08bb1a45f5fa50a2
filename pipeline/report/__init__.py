"""Reports: figures and tables of a store, on one HTML page."""
