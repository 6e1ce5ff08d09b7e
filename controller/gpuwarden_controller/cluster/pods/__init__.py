"""What pods tell: their job, how they ended, and what a diagnostic found."""
