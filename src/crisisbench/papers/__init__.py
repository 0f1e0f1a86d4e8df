"""What papers released: their recorded runs, and the reproduction of their figures."""
