"""Single objects: what is learned of them, how a mask is split into them, and their measurements.

It works on planes of any size, and loads without torch.
"""
