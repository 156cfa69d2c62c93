"""Images, landmark files, data sets, geometry and phantoms: the only code that knows formats."""
