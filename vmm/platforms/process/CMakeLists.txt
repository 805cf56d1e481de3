twinvm_module(process twinvm_replica PkgConfig::elfutils)
target_sources(twinvm_process PRIVATE shortcuts/routines.S)

# Messages name system calls as the kernel's headers do.
execute_process(
  COMMAND ${CMAKE_C_COMPILER} -dM -E -include asm/unistd.h -x c /dev/null
  OUTPUT_VARIABLE macros COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "__NR_[a-z0-9_]+ [0-9]+" names "${macros}")
list(TRANSFORM names REPLACE "__NR_([^ ]+) (.+)" "{\\2, \"\\1\"},")
list(JOIN names "\n" names)
file(CONFIGURE OUTPUT call_names.inc CONTENT "${names}\n")
target_include_directories(twinvm_process PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
