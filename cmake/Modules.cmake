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

# Makes the current folder's sources the library twinvm_NAME, which may use the libraries listed
# after NAME and nothing else.
function(twinvm_module name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  if(NOT sources)
    add_library(twinvm_${name} INTERFACE)
    return()
  endif()
  add_library(twinvm_${name} STATIC ${sources})
  target_include_directories(twinvm_${name} PUBLIC ${PROJECT_SOURCE_DIR}/vmm ${PROJECT_SOURCE_DIR})
  target_link_libraries(twinvm_${name} PUBLIC ${ARGN})
  twinvm_compile_by_folder(twinvm_${name})
  set_property(GLOBAL APPEND PROPERTY TWINVM_MODULES twinvm_${name})
endfunction()
