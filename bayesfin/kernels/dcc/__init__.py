"""Several variance recursions joined by a recursion in their correlations.

Q' = (1 - a - b) target + a z z' + b Q, from Q = target, and the correlations are Q scaled to a
unit diagonal. `values` is dates by series, with NaN in a gap. `margins` has a column for each
series, and the rows that `variances` names.
"""
