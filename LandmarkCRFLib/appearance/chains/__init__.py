"""Chains of look-alike landmarks: how they are found in the training cases, and the localizer that pools them."""
