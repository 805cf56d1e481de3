include(GoogleTest)
find_package(rapidcheck REQUIRED)
get_property(modules GLOBAL PROPERTY TWINVM_MODULES)

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${sources})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC ${modules} GTest::gmock GTest::gtest)

# Unit tests need no KVM.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests ${sources})
target_link_libraries(unit_tests PRIVATE test_support rapidcheck GTest::gtest_main)
gtest_discover_tests(unit_tests PROPERTIES LABELS unit DISCOVERY_MODE PRE_TEST)
