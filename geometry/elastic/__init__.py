"""Elastic shape analysis: the square-root velocity metric, and second-order Sobolev metrics."""
