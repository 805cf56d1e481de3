# Each NAME.c here becomes the kernel guest/tests/bare_NAME in the build folder, for `twinvm boot`.
file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  set(flags -O2 -ffreestanding -fno-pie -fno-stack-protector -mgeneral-regs-only)
  if(name STREQUAL "multiboot")
    list(APPEND flags -m32)
  else()
    list(APPEND flags -mno-red-zone)
  endif()

  add_executable(bare_${name} ${source})
  set_target_properties(bare_${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/guest/tests)
  target_compile_options(bare_${name} PRIVATE ${flags})
  target_link_options(bare_${name} PRIVATE ${flags} -static -nostdlib -fuse-ld=bfd
    LINKER:-Ttext-segment=0x100000 LINKER:--entry=start)
  add_dependencies(guest_tests bare_${name})
endforeach()
