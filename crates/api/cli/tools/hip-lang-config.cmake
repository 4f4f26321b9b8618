# Leads CMake's `enable_language(HIP)` to Debian's package, which is in a folder that it does not search.
if(NOT CMAKE_LIBRARY_ARCHITECTURE)
  # The packages that this one needs are in that folder too.
  set(CMAKE_LIBRARY_ARCHITECTURE x86_64-linux-gnu)
endif()
get_filename_component(_coxa_rocm "${CMAKE_CURRENT_LIST_DIR}/../../../.base" REALPATH)
include("${_coxa_rocm}/lib/x86_64-linux-gnu/cmake/hip-lang/hip-lang-config.cmake")
