"""What earlier releases stored, brought to today's form as it is read. It imports no torch.

Format 1 is release 0.1.0. In format 2, a run records the method that `auto` stood for and its predictor, and a
model file describes a predictor's model by its classes.
"""
