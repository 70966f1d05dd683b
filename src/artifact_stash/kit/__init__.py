"""What `artifact_stash.integrations` offers to every integration, ours and anyone else's."""
