"""Mathematics on arrays, with no SQL in it."""
