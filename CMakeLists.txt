cmake_minimum_required(VERSION 3.20.6...3.28.0 FATAL_ERROR)

project(BreastDCERegistration)

# The catalogue's checker reads the addresses as text, so they are written out. A test holds them to the catalogue entry.
set(EXTENSION_HOMEPAGE "https://example.org/SlicerBreastDCERegistration#readme")
set(EXTENSION_CONTRIBUTORS "The BreastDCERegistration contributors")
set(EXTENSION_DESCRIPTION "Removes patient motion from dynamic contrast-enhanced breast MRI, and says how far each phase can be trusted. Research software, not a medical device.")
set(EXTENSION_ICONURL "https://example.org/SlicerBreastDCERegistration/raw/main/Resources/Icons/BreastDCERegistration.png")
set(EXTENSION_SCREENSHOTURLS "https://example.org/SlicerBreastDCERegistration/raw/main/docs/images/slicer-read.jpg")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(BreastDCERegistration)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
