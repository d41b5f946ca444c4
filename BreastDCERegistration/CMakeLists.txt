set(MODULE_NAME BreastDCERegistration)

# Every file of the two packages ships. CONFIGURE_DEPENDS makes each build look for new ones.
file(GLOB_RECURSE package_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${MODULE_NAME}Lib/* breastdce/*)
list(FILTER package_files EXCLUDE REGEX "__pycache__|/\\.")
set(MODULE_PYTHON_SCRIPTS ${MODULE_NAME}.py ${package_files})
list(FILTER MODULE_PYTHON_SCRIPTS INCLUDE REGEX "\\.py$")
set(MODULE_PYTHON_RESOURCES ${package_files})
list(FILTER MODULE_PYTHON_RESOURCES EXCLUDE REGEX "\\.py$")

# Slicer's macro leaves out files from above this folder, so these are copied to the folder that it installs.
# pyproject.toml ships because it lists the packages to install on first use.
file(GLOB_RECURSE resources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/Resources/*)
foreach(file IN LISTS resources ITEMS pyproject.toml LICENSE)
  configure_file(${PROJECT_SOURCE_DIR}/${file} ${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}/${file} COPYONLY)
endforeach()

slicerMacroBuildScriptedModule(
  NAME ${MODULE_NAME}
  SCRIPTS ${MODULE_PYTHON_SCRIPTS}
  RESOURCES ${MODULE_PYTHON_RESOURCES}
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT ${MODULE_NAME}.py)
endif()
