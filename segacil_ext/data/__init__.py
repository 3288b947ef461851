"""Data sets on disk, and the protocols that cut them into steps.

A folder is opened, and its pictures are read, without loading torch: `paint` shows them meanwhile.
"""
