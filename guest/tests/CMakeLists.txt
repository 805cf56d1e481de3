# Each NAME.c and NAME.S here becomes the program guest/tests/NAME in the build folder, linked
# statically. A line such as
#
#   // build: dynamic -fopenmp -lm
#
# in its source asks for something else: `dynamic` or `static-pie`, and flags for the compiler.
file(GLOB sources CONFIGURE_DEPENDS *.c *.S)
add_custom_target(guest_tests)

foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(STRINGS ${source} flags REGEX "^// build:" LIMIT_COUNT 1)
  string(REPLACE "// build:" "" flags "${flags}")
  separate_arguments(flags UNIX_COMMAND "${flags}")

  if("static-pie" IN_LIST flags)
    list(APPEND flags -fPIE -static-pie)
  elseif(NOT "dynamic" IN_LIST flags)
    list(APPEND flags -static)
  endif()
  list(REMOVE_ITEM flags dynamic static-pie)

  add_executable(guest_${name} ${source})
  set_target_properties(guest_${name} PROPERTIES OUTPUT_NAME ${name})
  target_include_directories(guest_${name} PRIVATE ..)
  target_compile_options(guest_${name} PRIVATE -O2 ${flags})
  target_link_libraries(guest_${name} PRIVATE ${flags} m)
  add_dependencies(guest_tests guest_${name})
endforeach()

add_subdirectory(bare)
