# tilewright._core: the nanobind module, a thin layer on the shared library's public headers.
# The `python` component installs it and the library into the package.

option(TILEWRIGHT_PYTHON_IN_PLACE "Build the module into python/tilewright, for PYTHONPATH=python" ON)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(
  COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB _sources CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" python/binding/*.cpp)
nanobind_add_module(_core STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN tilewright)
tw_add_sources(_core SOURCES ${_sources} PRECOMPILE binding.h LEVEL -O2 HOT python)
target_link_libraries(_core PRIVATE tilewright)
add_dependencies(_core tilewright-worker)
set_target_properties(_core PROPERTIES INSTALL_RPATH "${TW_OWN_FOLDER}")
if(TILEWRIGHT_PYTHON_IN_PLACE)
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_SOURCE_DIR}/python/tilewright")
endif()

install(TARGETS _core tilewright LIBRARY DESTINATION tilewright COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS tilewright-worker RUNTIME DESTINATION tilewright COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS tilewright_launcher ARCHIVE DESTINATION tilewright COMPONENT python EXCLUDE_FROM_ALL)
install(FILES include/tilewright/c.h include/tilewright/c_types.h include/tilewright/export.h
        DESTINATION tilewright/include/tilewright COMPONENT python EXCLUDE_FROM_ALL)
install(PROGRAMS ${TW_BUNDLED_LIBRARIES} DESTINATION tilewright COMPONENT python EXCLUDE_FROM_ALL)
