"""What LSA models and recommenders keep: ids, postings, ratings and vectors."""
