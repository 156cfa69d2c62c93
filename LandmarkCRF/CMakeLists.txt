slicerMacroBuildScriptedModule(
  NAME LandmarkCRF
  SCRIPTS LandmarkCRF.py
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT LandmarkCRF.py)
endif()
