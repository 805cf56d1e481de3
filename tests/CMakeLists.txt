include(GoogleTest)
get_property(modules GLOBAL PROPERTY TWINVM_MODULES)

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${sources})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC ${modules} GTest::gmock GTest::gtest)
target_link_libraries(test_support PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(support/product.cpp PROPERTIES COMPILE_DEFINITIONS
  "TWINVM_BUILD_DIR=\"${PROJECT_BINARY_DIR}\";TWINVM_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"")

# Unit tests need no KVM.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests ${sources})
target_link_libraries(unit_tests PRIVATE test_support rapidcheck GTest::gtest_main)
gtest_discover_tests(unit_tests PROPERTIES LABELS unit DISCOVERY_MODE PRE_TEST)

# With any compiler but clang, this can be compiled and checked, but not linked.
add_executable(fuzzer EXCLUDE_FROM_ALL
  fuzz/main.cpp unit/fuzz/targets.cpp unit/devices/driver.cpp unit/pc/fake_kernel.cpp)
target_link_libraries(fuzzer PRIVATE test_support)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)

# The engine on a simulated host. It replaces parts of the C library, so it is a program of its own.
file(GLOB sources CONFIGURE_DEPENDS simulation/*.cpp)
add_library(simulation OBJECT ${sources})
target_include_directories(simulation PUBLIC .)
target_link_libraries(simulation PUBLIC twinvm_machine twinvm_replay twinvm_durable twinvm_standby)
target_precompile_headers(simulation REUSE_FROM standard_headers)
twinvm_compile_by_folder(simulation)
twinvm_optimise_lightly(simulation)
add_executable(simulator)
target_link_libraries(simulator PRIVATE simulation)

# The same with one folder of the engine replaced. scripts/plant-bugs writes that.
file(TOUCH ${CMAKE_CURRENT_BINARY_DIR}/planted.cpp)
add_executable(planted_simulator EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/planted.cpp)
target_link_libraries(planted_simulator PRIVATE simulation)
target_compile_options(planted_simulator PRIVATE -O1 -w)

# TwinVM on a back end that imitates the quirks of real processors.
add_executable(quirky quirks/back_end.cpp quirks/main.cpp)
target_include_directories(quirky PRIVATE .)
target_link_libraries(quirky PRIVATE twinvm_launch)
target_precompile_headers(quirky REUSE_FROM standard_headers)
twinvm_compile_by_folder(quirky)
twinvm_optimise_lightly(quirky)

# System tests need the twinvm binary. scripts/test says which suites run where and when.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS system/*.cpp)
if(sources)
  add_executable(system_tests ${sources})
  target_link_libraries(system_tests PRIVATE test_support GTest::gtest_main)
  add_dependencies(system_tests guest_tests simulator quirky)
  if(TARGET twinvm)
    add_dependencies(system_tests twinvm)
  endif()
  gtest_discover_tests(system_tests TEST_FILTER "-Long*:*/Long*"
    PROPERTIES LABELS system DISCOVERY_MODE PRE_TEST)
endif()

# Tests spend their time in TwinVM, and optimising them would double the build.
foreach(target test_support unit_tests system_tests)
  twinvm_compile_by_folder(${target})
  target_compile_options(${target} PRIVATE -O0)
endforeach()

list(TRANSFORM TWINVM_STANDARD_HEADERS REPLACE ".+" "<\\0>" OUTPUT_VARIABLE headers)
target_precompile_headers(test_support PRIVATE ${headers} <gmock/gmock.h>)
target_precompile_headers(unit_tests REUSE_FROM test_support)
target_precompile_headers(system_tests REUSE_FROM test_support)
