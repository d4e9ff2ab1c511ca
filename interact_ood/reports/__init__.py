"""What analyses return: reports, their tables and intervals, and the look of their figures."""
