"""From a path or URL to bytes, and from bytes to lines of text."""
