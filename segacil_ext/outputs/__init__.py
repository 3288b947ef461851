"""What the commands write for the user: one owner of a folder, and a writer for each output.

It loads without torch.
"""
