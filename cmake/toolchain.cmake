# Compiler and linker flags.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(DSEC_OPTIMIZE -O2 CACHE STRING "The compiler's flag for the level of optimisation")
set(CMAKE_CXX_FLAGS_RELEASE ${DSEC_OPTIMIZE})
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)

# Designated initialisers leave fields at their defaults on purpose.
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion
                    -Wno-missing-field-initializers -ffunction-sections -fdata-sections)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports an overlap inside std::string's own operator+ (GCC bug 105329).
  add_compile_options(-Wno-restrict)
elseif(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # It suspects every function that takes a temporary and returns a reference.
  add_compile_options(-Wno-dangling-reference)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # It reports deprecated calls that are inside GCC 12's own standard library.
  add_compile_options(-Wno-deprecated-declarations)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_UNITY_BUILD)
  # It takes every file of a batch for a header.
  add_compile_options(-Wno-subobject-linkage)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CCACHE AND NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
  # Without it ccache cannot cache a file that uses precompiled headers.
  add_compile_options(-fpch-preprocess)
endif()

# `dsec run` starts in a few milliseconds only if it loads no library that it does not call.
add_link_options(-Wl,--as-needed -Wl,--gc-sections)

if(DSEC_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE -O0)
  add_compile_options(-fsanitize=${DSEC_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  # 3FS's library is found at run time, and we pass its structures as plain memory.
  add_compile_options(-fno-sanitize=function)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${DSEC_SANITIZE})
endif()
