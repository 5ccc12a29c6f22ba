# Reading the standard headers takes two fifths of a build, so they are read once.

set(DSEC_COMMON_HEADERS
    <algorithm> <chrono> <condition_variable> <deque> <filesystem> <functional> <future> <map>
    <memory> <mutex> <optional> <set> <span> <string> <thread> <unordered_map> <vector>
    <fmt/core.h>)

# All that must be made before the linter can read a file.
add_custom_target(generated-headers)

# Precompiles those and any more headers, for the targets that are declared in this folder and below.
macro(dsec_precompile name)
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "")
  add_library(${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc)
  target_link_libraries(${name} PRIVATE fmt::fmt Threads::Threads)
  target_precompile_headers(${name} PRIVATE ${DSEC_COMMON_HEADERS} ${ARGN})
  add_dependencies(generated-headers ${name})
  set(DSEC_PRECOMPILED ${name})
endmacro()
