"""`python -m LandmarkCRFLib.cli`, for where the `landmarkcrf` script is not on the path."""

import sys

from .main import main

sys.exit(main())
