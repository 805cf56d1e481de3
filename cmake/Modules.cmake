# Compiles a target's sources a folder at a time. Most of a small file's compile time goes into the
# standard headers, so this makes the build, and clang-tidy, several times faster. The price is that
# the names private to a file must be unique within its folder.
function(twinvm_compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${TWINVM_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# What every folder includes is parsed once.
set(TWINVM_STANDARD_HEADERS algorithm array atomic chrono condition_variable deque filesystem
  functional future map memory mutex optional random set span sstream string thread variant vector
  fmt/format.h)
list(TRANSFORM TWINVM_STANDARD_HEADERS REPLACE ".+" "$<$<COMPILE_LANGUAGE:CXX>:<\\0$<ANGLE-R>>"
  OUTPUT_VARIABLE headers)
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_library(standard_headers OBJECT ${PROJECT_BINARY_DIR}/empty.cpp)
target_link_libraries(standard_headers PRIVATE fmt::fmt Threads::Threads)
target_precompile_headers(standard_headers PRIVATE ${headers})

# For code that no guest waits for, where full optimisation would only slow the build.
function(twinvm_optimise_lightly target)
  if(NOT CMAKE_BUILD_TYPE AND NOT TWINVM_SANITIZE)
    target_compile_options(${target} PRIVATE -O1)
  endif()
endfunction()

# Makes the current folder's sources the library twinvm_NAME, which may use the libraries listed
# after NAME and nothing else.
function(twinvm_module name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(twinvm_${name} STATIC ${sources})
  target_include_directories(twinvm_${name} PUBLIC ${PROJECT_SOURCE_DIR}/vmm ${PROJECT_SOURCE_DIR})
  target_link_libraries(twinvm_${name} PUBLIC ${ARGN})
  twinvm_compile_by_folder(twinvm_${name})
  target_precompile_headers(twinvm_${name} REUSE_FROM standard_headers)
  set_property(GLOBAL APPEND PROPERTY TWINVM_MODULES twinvm_${name})
endfunction()
