# The language level, warnings and visibility of every target.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_PCH_INSTANTIATE_TEMPLATES ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_options(-Wall -Wextra -ffunction-sections -fdata-sections)
# TW_OWN_FOLDER is how a binary's search path names the folder that it lies in.
if(APPLE)
  add_link_options(LINKER:-dead_strip LINKER:-dead_strip_dylibs)
  set(TW_OWN_FOLDER "@loader_path")
else()
  add_link_options(LINKER:--gc-sections LINKER:--as-needed LINKER:--build-id)
  set(TW_OWN_FOLDER "$ORIGIN")
endif()
# libstdc++ 12 calls a function that it deprecates from std::stable_sort, and clang blames the caller.
add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # GCC would clear and copy each view with a `rep` instruction, whose start takes a twentieth of a launch.
  set(TW_HOT_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-mstringop-strategy=libcall>)
endif()

find_package(Threads REQUIRED)

find_program(TW_CCACHE ccache)
if(TW_CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER "${CMAKE_COMMAND}" -E env CCACHE_SLOPPINESS=pch_defines,time_macros
                                  "${TW_CCACHE}")
endif()

if(TILEWRIGHT_UNITY AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC takes an included source for a header, and so objects to its anonymous namespace.
  add_compile_options(-Wno-subobject-linkage)
endif()

# tw_add_sources(TARGET SOURCES FILE... PRECOMPILE HEADER LEVEL -On [HOT REGEX])
#
# Adds sources, named relative to the project's root, to a target. A unity build joins those of each folder
# and of the folders in it, which then parse and instantiate MLIR once; any other build precompiles HEADER.
# Optimized builds use LEVEL, or -O2 in the folders that match HOT.
function(tw_add_sources target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PRECOMPILE;LEVEL;HOT" SOURCES)
  list(TRANSFORM arg_SOURCES REPLACE "^([^/]+/[^/]+)/.*$" "\\1" OUTPUT_VARIABLE folders)
  list(REMOVE_DUPLICATES folders)
  foreach(folder IN LISTS folders)
    set(units ${arg_SOURCES})
    list(FILTER units INCLUDE REGEX "^${folder}/")
    list(TRANSFORM units PREPEND "${PROJECT_SOURCE_DIR}/")
    if(TILEWRIGHT_UNITY)
      list(JOIN units "\"\n#include \"" includes)
      set(units "${PROJECT_BINARY_DIR}/unity/${folder}.cpp")
      file(CONFIGURE OUTPUT "${units}" CONTENT "#include \"@includes@\"\n" @ONLY)
    endif()
    target_sources(${target} PRIVATE ${units})
    if(folder MATCHES "^src/(ops|tune)")  # Their kernels carry their own file names into messages.
      set_property(SOURCE ${units} APPEND PROPERTY COMPILE_OPTIONS "-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=")
    endif()
    if(arg_HOT AND folder MATCHES "${arg_HOT}")
      set_property(SOURCE ${units} APPEND PROPERTY COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O2> ${TW_HOT_OPTIONS})
    endif()
  endforeach()
  target_compile_options(${target} PRIVATE $<$<NOT:$<CONFIG:Debug>>:${arg_LEVEL}>)
  if(NOT TILEWRIGHT_UNITY)
    target_precompile_headers(${target} PRIVATE "cmake/pch/${arg_PRECOMPILE}")
  endif()
endfunction()
