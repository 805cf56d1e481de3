// All of TwinVM's code in a replica's process. It has no libc and needs no stack. Each thread keeps
// the address of its desk in RBX. stub.h describes the desk and the orders.

#include <asm/unistd.h>

#include "backends/direct/stub_layout.h"

// The system's headers for these are not fit for the assembler.
#define PROT_READ_EXEC 5
#define PROT_READ_WRITE 3
#define MAP_SHARED_FIXED 0x11
#define MAP_PRIVATE_FIXED 0x12
#define F_SETOWN 8
#define FUTEX_WAIT 0
#define FUTEX_WAKE 1
#define TIMER_ABSTIME 1
#define CLOCK_THREAD_CPUTIME_ID 3
#define RUSAGE_THREAD 1
#define SIGSYS 31

.macro call_host number
  mov $\number, %eax
  syscall
.endm

  .section .rodata
  .globl twinvm_stub_start, twinvm_stub_handler, twinvm_stub_end
twinvm_stub_start:
  // From here on the end of the lifeline kills this process. It may have ended already.
  call_host __NR_getpid
  mov %eax, %edx
  mov $F_SETOWN, %esi
  mov $STUB_LIFELINE_FD, %edi
  call_host __NR_fcntl
  test %rax, %rax
  jnz give_up
  mov %rsp, %rsi
  mov $1, %edx
  call_host __NR_read
  test %rax, %rax
  jz give_up

  // Linux may have put the first stack where the stub belongs, so it cannot be loaded there.
  movabs $STUB_BASE, %rdi
  mov $STUB_PAGE, %esi
  mov $PROT_READ_EXEC, %edx
  mov $MAP_PRIVATE_FIXED, %r10d
  mov $STUB_OWN_FD, %r8d
  xor %r9d, %r9d
  call_host __NR_mmap
  add %rsi, %rdi
  mov %rsi, %r9
  mov $STUB_SIZE - STUB_PAGE, %esi
  mov $PROT_READ_WRITE, %edx
  mov $MAP_SHARED_FIXED, %r10d
  call_host __NR_mmap
  movabs $STUB_FIRST_DESK, %rbx
  mov %rbx, %rsp
  movabs $STUB_BASE + STUB_CODE_OFFSET + (answer - twinvm_stub_start), %rax
  jmp *%rax

give_up:
  mov $1, %edi
  call_host __NR_exit_group

  // The guest has stopped. Its registers are in the context that RDX points to.
twinvm_stub_handler:
  mov %rsp, %rbx
  and $-STUB_PAGE, %rbx
  mov %rdx, DESK_CONTEXT(%rbx)
  rdfsbase %rax
  mov %rax, DESK_FS_BASE(%rbx)
  rdgsbase %rax
  mov %rax, DESK_GS_BASE(%rbx)
  cmp $SIGSYS, %edi
  je answer
  mov $RUSAGE_THREAD, %edi
  lea DESK_USAGE(%rbx), %rsi
  call_host __NR_getrusage
  mov $CLOCK_THREAD_CPUTIME_ID, %edi
  lea DESK_TIME(%rbx), %rsi
  call_host __NR_clock_gettime

answer:
  movl $0, DESK_ORDER(%rbx)
  mov $ANSWER_DONE, %al
  xchg %al, DESK_ANSWER(%rbx)
  test $ANSWER_AWAITED, %al
  jz await
  lea DESK_ANSWER(%rbx), %rdi
  mov $FUTEX_WAKE, %esi
  mov $1, %edx
  call_host __NR_futex

await:
  mov $ORDER_AWAITED, %edx
  xchg %edx, DESK_ORDER(%rbx)
  cmp $ORDER_RESUME, %edx
  je resume
  cmp $ORDER_SET_TIMER_AND_RESUME, %edx
  je set_timer
  cmp $ORDER_PERFORM, %edx
  je perform
  lea DESK_ORDER(%rbx), %rdi
  mov $FUTEX_WAIT, %esi
  mov $ORDER_AWAITED, %edx
  xor %r10d, %r10d
  call_host __NR_futex
  jmp await

set_timer:
  mov DESK_TIMER(%rbx), %edi
  mov $TIMER_ABSTIME, %esi
  lea DESK_EXPIRY(%rbx), %rdx
  xor %r10d, %r10d
  call_host __NR_timer_settime

  // A return from a signal leaves the bases and some of the flags as they are.
resume:
  mov DESK_FS_BASE(%rbx), %rax
  wrfsbase %rax
  mov DESK_GS_BASE(%rbx), %rax
  wrgsbase %rax
  lea DESK_FLAGS(%rbx), %rsp
  popf
  mov DESK_CONTEXT(%rbx), %rsp
  call_host __NR_rt_sigreturn

perform:
  movabs $STUB_CALLS, %rbp
  mov %rbx, %rsp
1:
  mov (%rbp), %rax
  mov 8(%rbp), %rdi
  mov 16(%rbp), %rsi
  mov 24(%rbp), %rdx
  mov 32(%rbp), %r10
  mov 40(%rbp), %r8
  mov 48(%rbp), %r9
  syscall
  cmp %rbx, %rsp
  jne new_thread
  mov %rax, DESK_RESULT(%rbx)
  test %rax, %rax
  js answer
  add $CALL_SIZE, %rbp
  decq DESK_CALL_COUNT(%rbx)
  jnz 1b
  jmp answer

  // The call was a clone, with a desk for the stack. A fault makes Linux build the first context.
new_thread:
  lea DESK_STACK(%rsp), %rdi
  xor %esi, %esi
  call_host __NR_sigaltstack
  ud2
twinvm_stub_end:

  .section .note.GNU-stack, "", @progbits
