"""What moving one place of a page does to clicks and to time."""
