"""What people and monitors get to see."""
