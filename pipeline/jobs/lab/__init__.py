"""The jobs behind `feedquota lab`."""
