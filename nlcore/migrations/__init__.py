"""What earlier releases stored, brought to today's form as it is read. It imports no torch."""
