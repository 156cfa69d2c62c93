"""The image features of the trees, the candidate classifier and the precision stage."""
