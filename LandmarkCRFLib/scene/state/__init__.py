"""What the extension stores with a scene or an installation, as named and versioned records.

`records` declares them, `migrations` upgrades older ones, and `storage` reads and writes them. None imports Slicer.
"""
