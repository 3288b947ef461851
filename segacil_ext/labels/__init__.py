"""Classes, the marks on an image, and the labelled folders that hold both.

A folder is opened without loading torch: `paint` shows its pictures meanwhile.
"""
