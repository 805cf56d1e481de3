set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The default build is optimised and keeps its assertions.
if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O2 -g1)
endif()

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(TWINVM_WERROR)
  add_compile_options(-Werror)
endif()

# Optimising instrumented code would take several times as long as the tests gain by it.
if(TWINVM_SANITIZE)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:CXX>:-O0;-fsanitize=${TWINVM_SANITIZE};-fno-sanitize-recover=all>")
  if(TWINVM_SANITIZE_EXCEPT)
    add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fno-sanitize=${TWINVM_SANITIZE_EXCEPT}>")
  endif()
  add_link_options("$<$<LINK_LANGUAGE:CXX>:-fsanitize=${TWINVM_SANITIZE}>")
endif()

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()
