cmake_minimum_required(VERSION 3.25)
project(TwinVM VERSION 0.1.0 LANGUAGES C CXX ASM)

option(TWINVM_WERROR "Treat compiler warnings as errors" OFF)
option(TWINVM_UNITY "Compile each folder as one file" ON)
set(TWINVM_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
set(TWINVM_SANITIZE_EXCEPT "" CACHE STRING "Checks of theirs to leave out, such as enum")

include(cmake/Toolchain.cmake)
include(cmake/Libraries.cmake)
include(cmake/Modules.cmake)

add_subdirectory(devices)
add_subdirectory(vmm)
include(cmake/Package.cmake)

find_package(GTest)
if(GTest_FOUND)
  enable_testing()
  add_subdirectory(guest/tests)
  add_subdirectory(tests)
else()
  message(STATUS "GoogleTest is not installed, so the tests are left out")
endif()
