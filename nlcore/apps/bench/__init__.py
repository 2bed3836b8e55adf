"""`nl bench`: a grid of runs, and the tables and plots that compare them."""
