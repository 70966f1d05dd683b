"""A payload as it passes: chunked, hashed, verified and searched for ids."""
