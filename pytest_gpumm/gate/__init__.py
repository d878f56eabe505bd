"""Is it slower? Against a stored baseline, or against the kernel at a git ref."""
