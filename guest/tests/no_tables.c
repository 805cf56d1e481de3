// A stripped program with no unwind table, whose RDTSC lies below its entry point and next to data.
// build: -nostdlib -s -fno-asynchronous-unwind-tables

__asm__(
    "  .text\n"
    "table: .byte 0x0f, 0x31, 0x0f, 0xa2, 0x0f, 0xc7, 0xf0, 0xc3\n"
    "stamp:\n"
    "  rdtsc\n"
    "  ret\n"
    "  .globl _start\n"
    "_start:\n"
    "  call stamp\n"
    "  push %rax\n"
    "  mov $1, %edi\n"
    "  lea table(%rip), %rsi\n"
    "  mov $stamp - table, %edx\n"
    "  mov $1, %eax  # write\n"
    "  syscall\n"
    "  xor %edi, %edi\n"
    "  mov $60, %eax  # exit\n"
    "  syscall\n");
