"""The one way of reading tables, which documents, ratings and labels share."""
