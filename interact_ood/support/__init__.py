"""What every other folder needs: errors, safe files, memory, progress, shards, and the user's code."""
