"""What the stages store: one `build` that names, reuses, writes and proves it, and its purging and retention."""
