"""Reading a user's files as they were saved, for `profile` and for the command `duckstat profile`."""
