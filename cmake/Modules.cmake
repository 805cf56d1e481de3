# Makes the current folder's sources the library twinvm_NAME, which may use the libraries listed
# after NAME and nothing else.
function(twinvm_module name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(twinvm_${name} STATIC ${sources})
  target_include_directories(twinvm_${name} PUBLIC ${PROJECT_SOURCE_DIR}/vmm ${PROJECT_SOURCE_DIR})
  target_link_libraries(twinvm_${name} PUBLIC ${ARGN})
  set_property(GLOBAL APPEND PROPERTY TWINVM_MODULES twinvm_${name})
endfunction()
