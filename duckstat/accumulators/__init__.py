"""The few mergeable states that all statistics share, and what each looks like once a batch is read."""
