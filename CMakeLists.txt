cmake_minimum_required(VERSION 3.20.6...3.28.0 FATAL_ERROR)

project(BreastDCERegistration)

# The catalogue entry holds the repository's address, so that it is written once.
file(READ ${PROJECT_SOURCE_DIR}/BreastDCERegistration.json catalogue_entry)
string(JSON repository GET "${catalogue_entry}" scm_url)
string(REGEX REPLACE "\\.git$" "" repository ${repository})

set(EXTENSION_HOMEPAGE "${repository}#readme")
set(EXTENSION_CONTRIBUTORS "The BreastDCERegistration contributors")
set(EXTENSION_DESCRIPTION "Removes patient motion from dynamic contrast-enhanced breast MRI, and says how far each phase can be trusted. Research software, not a medical device.")
set(EXTENSION_ICONURL "${repository}/raw/main/Resources/Icons/BreastDCERegistration.png")
set(EXTENSION_SCREENSHOTURLS "${repository}/raw/main/docs/images/slicer-review.png")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(BreastDCERegistration)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
