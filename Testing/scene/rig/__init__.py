"""As much of 3D Slicer as runs without the application: real MRML classes and views, and stand-ins for the rest."""
