# How a folder declares its library or its program, and what it may include.
#
# Each folder with sources is one library, which we call a module, or one program. It sees its own
# headers, and the INTERFACE headers of the modules that it USES, directly or through others. Any
# other include does not compile. A module must be declared before its users, so there is no cycle.

# The top folders whose modules each top folder may use.
set(DSEC_BELOW_base base)
set(DSEC_BELOW_layerstore layerstore ${DSEC_BELOW_base})
set(DSEC_BELOW_builder builder ${DSEC_BELOW_layerstore})
set(DSEC_BELOW_fs fs ${DSEC_BELOW_layerstore})
set(DSEC_BELOW_launcher launcher builder ${DSEC_BELOW_fs})
set(DSEC_BELOW_tools tools ${DSEC_BELOW_launcher})
set(DSEC_BELOW_benchmarks benchmarks ${DSEC_BELOW_tools})

# dsec_folders(FOLDER...), lowest first.
macro(dsec_folders)
  foreach(folder ${ARGN})
    add_subdirectory(${folder})
  endforeach()
endmacro()

# Sets `result` to the targets of the named modules. That of fs/cache is dsec_fs_cache.
function(dsec_module_targets result)
  list(TRANSFORM ARGN REPLACE "/" "_" OUTPUT_VARIABLE targets)
  list(TRANSFORM targets PREPEND dsec_)
  set(${result} ${targets} PARENT_SCOPE)
endfunction()

# Links `target` with the named modules, after checking that this folder may use them.
function(dsec_use target scope)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  string(REGEX REPLACE "/.*" "" own_top ${folder})
  foreach(module ${ARGN})
    string(REGEX REPLACE "/.*" "" top ${module})
    dsec_module_targets(used ${module})
    if(NOT top IN_LIST DSEC_BELOW_${own_top} OR NOT TARGET ${used})
      message(FATAL_ERROR "${folder} cannot use ${module}, which is no module below it")
    endif()
    target_link_libraries(${target} ${scope} ${used})
  endforeach()
endfunction()

# Gives `target` an include directory that has links to the named headers of this folder alone.
function(dsec_show_headers target scope)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(view ${PROJECT_BINARY_DIR}/include/${target}/${scope})
  file(REMOVE_RECURSE ${view})
  file(MAKE_DIRECTORY ${view}/${folder})
  foreach(header ${ARGN})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${header} ${view}/${folder}/${header} SYMBOLIC)
  endforeach()
  target_include_directories(${target} ${scope} ${view})
endfunction()

# Compiles every source file of this folder into `target`.
function(dsec_compile_folder target)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.h)
  target_sources(${target} PRIVATE ${sources})
  dsec_show_headers(${target} PRIVATE ${headers})
  target_precompile_headers(${target} REUSE_FROM ${DSEC_PRECOMPILED})
endfunction()

# dsec_module(INTERFACE header... [USES module...] [LINKS library...])
# It sets `module` to the name of its target.
function(dsec_module)
  cmake_parse_arguments(ARG "" "" "INTERFACE;USES;LINKS" ${ARGN})
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  dsec_module_targets(target ${folder})
  add_library(${target} STATIC)
  dsec_compile_folder(${target})
  dsec_show_headers(${target} INTERFACE ${ARG_INTERFACE})
  dsec_use(${target} PUBLIC ${ARG_USES})
  target_link_libraries(${target} PUBLIC ${ARG_LINKS})
  set(module ${target} PARENT_SCOPE)
endfunction()

# dsec_program(NAME [USES module...] [LINKS library...])
function(dsec_program name)
  cmake_parse_arguments(ARG "" "" "USES;LINKS" ${ARGN})
  add_executable(${name})
  dsec_compile_folder(${name})
  dsec_use(${name} PRIVATE ${ARG_USES})
  target_link_libraries(${name} PRIVATE ${ARG_LINKS})
endfunction()

# For sources that touch every byte of a layer. A build without optimisation, which compiles much
# sooner, would otherwise lose that time again in its tests.
function(dsec_always_optimize)
  if(CMAKE_CXX_FLAGS_RELEASE MATCHES -O0)
    set_source_files_properties(${ARGN} PROPERTIES
      COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
  endif()
endfunction()

# For a program whose start is a large part of its time: it loads as few libraries as it can.
function(dsec_start_quickly name)
  if(NOT DSEC_SANITIZE)
    target_link_options(${name} PRIVATE -static-libstdc++)
  endif()
endfunction()
