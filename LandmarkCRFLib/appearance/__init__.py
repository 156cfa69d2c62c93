"""From an image to hypotheses: candidate positions of each landmark, with scores.

A *localizer* does that. Each kind has a folder (`trees`, `neural`, `combined`), implements `protocol.Localizer` and has
a line in `registry.py`. `precision` corrects the positions that the CRF has chosen. `features` and `boosting` hold what
it shares with the trees.
"""
