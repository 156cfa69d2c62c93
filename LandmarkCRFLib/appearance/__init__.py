"""From an image to heatmaps, hypotheses and precise positions."""
