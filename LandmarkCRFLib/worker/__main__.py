"""`python -m LandmarkCRFLib.worker`."""

from .server import main

main()
