"""The steps of a block that are not matrix products, for each kind of hardware."""
