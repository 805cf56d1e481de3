// Guest code that answers system calls with no exit. The C library jumps to a routine shortly before
// its SYSCALL, where RAX, RCX, R11 and the flags are free. A routine either goes on behind that
// instruction with the result, or goes back to it as if nothing had happened.
//
// The platform may close a buffer at any moment, by making its cursor negative. So a routine first
// copies, and then moves the cursor only if that is still where it was.

#include <asm/unistd.h>

#include "platforms/process/shortcuts/area_layout.h"

#define CONTROL(field) (area + AREA_CONTROL + CONTROL_##field)(%rip)
#define TIME_OF_DAY(part) (area + AREA_CONTROL + CONTROL_TIMES + 8 * part)(%rip)

// In the order of Shortcut.
.macro routine number
  .org area + \number * AREA_ROUTINE_SIZE
  .set returns, area + AREA_CONTROL + CONTROL_RETURNS + 16 * \number
.endm

.macro give_result
  jmp *returns(%rip)
.endm

.macro make_real_call number
  mov $\number, %eax
  jmp *(returns + 8)(%rip)
.endm

.macro refuse_other_sizes
  lea -1(%rdx), %rcx
  cmp $AREA_LARGEST_TRANSFER, %rcx
  jae 9f
.endm

// From here until they are back, only the copy may fault: see restart_routine.
.macro save_arguments
  mov %rsi, CONTROL(SAVED_RSI)
  mov %rdi, CONTROL(SAVED_RDI)
.endm

// Copies RDX bytes, and moves the cursor from EAX to R11D.
.macro copy_and_commit cursor
  mov %rdx, %rcx
  rep movsb
  mov CONTROL(SAVED_RSI), %rsi
  mov CONTROL(SAVED_RDI), %rdi
  lock cmpxchg %r11d, \cursor
  jne 9f
  mov %rdx, %rax
  give_result
.endm

.macro queue_write position
  mov CONTROL(WRITE_AT), %eax
  cmp CONTROL(WRITE_FD), %edi
  jne 9f
  refuse_other_sizes
  lea AREA_ENTRY_HEAD(%rax, %rdx), %r11
  cmp $AREA_BUFFER_SIZE, %r11
  ja 9f
  lea (area + AREA_OUTPUT)(%rip), %rcx
  add %rax, %rcx
  movq \position, (%rcx)
  mov %rdx, 8(%rcx)
  save_arguments
  lea AREA_ENTRY_HEAD(%rcx), %rdi
  copy_and_commit CONTROL(WRITE_AT)
.endm

// Leaves in RAX how many readings were taken before this one.
.macro take_ticket
  mov $1, %eax
  xadd %eax, CONTROL(TICKETS)
  cmp CONTROL(LIMIT), %eax
  jae 9f
.endm

  .section .rodata
  .globl twinvm_routines_start, twinvm_routines_end
twinvm_routines_start:
area:

routine 0
  mov CONTROL(READ_AT), %eax
  cmp CONTROL(READ_FD), %edi
  jne 9f
  refuse_other_sizes
  lea (%rax, %rdx), %r11
  mov CONTROL(READ_END), %ecx
  cmp %rcx, %r11
  ja 9f
  save_arguments
  mov %rsi, %rdi
  lea (area + AREA_INPUT)(%rip), %rsi
  add %rax, %rsi
  copy_and_commit CONTROL(READ_AT)
  // The jump stands where `read` asks whether the process has other threads.
9:
  mov CONTROL(THREAD_FLAG), %rax
  cmpb $0, (%rax)
  jmp *(returns + 8)(%rip)

routine 1
  queue_write $-1
9:
  make_real_call __NR_write

routine 2
  // An offset beyond a terabyte may well be refused.
  mov %r10, %rcx
  shr $40, %rcx
  jnz 9f
  queue_write %r10
9:
  make_real_call __NR_pwrite64

routine 3
  cmp $7, %edi
  ja 9f
  mov CONTROL(CLOCKS), %eax
  bt %edi, %eax
  jnc 9f
  take_ticket
  mov %edi, %ecx
  shl $4, %ecx
  lea CONTROL(TIMES), %r11
  add 8(%r11, %rcx), %rax
  mov (%r11, %rcx), %rcx
  mov %rcx, (%rsi)
  mov %rax, 8(%rsi)
  xor %eax, %eax
  give_result
9:
  make_real_call __NR_clock_gettime

routine 4
  test %rsi, %rsi
  jnz 9f
  test %rdi, %rdi
  jz 9f
  testb $1, CONTROL(CLOCKS)
  jz 9f
  take_ticket
  // This divides nanoseconds by a thousand.
  add TIME_OF_DAY(1), %rax
  imul $274877907, %rax
  shr $38, %rax
  mov TIME_OF_DAY(0), %rcx
  mov %rcx, (%rdi)
  mov %rax, 8(%rdi)
  xor %eax, %eax
  give_result
9:
  make_real_call __NR_gettimeofday

twinvm_routines_end:

  .section .note.GNU-stack, "", @progbits
