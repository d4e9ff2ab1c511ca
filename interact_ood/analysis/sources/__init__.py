"""What the analyses read: runs, their files, or single explanations."""
