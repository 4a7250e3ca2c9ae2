"""The process that runs one library's calls.

This folder may run under another interpreter, so it needs only Python 3.8 and NumPy 1.23, and its
imports stay inside it. The parent makes the inputs and judges the answers.
"""
