"""`report.html`: one file that opens offline. Python gathers the figures, and a script in the page draws them."""
