"""Cases, data sets and their check, scans, output folders and phantoms. `io` knows the file formats."""
