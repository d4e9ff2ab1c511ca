"""What every other folder needs: errors, safe files, memory, progress, shards, and calling the user's code."""
