"""The writing side of Redis: copies, leases, the swap, room and the embedded server. store/ is the reading side."""
