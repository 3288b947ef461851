"""Images: how files store them, how their values become bytes, and how a model reads them.

Only `raster.py` and `given.py` need torch, so `paint` shows pictures while that loads.
"""
