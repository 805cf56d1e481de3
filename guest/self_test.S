// The guest of the self-test. It stirs a seed in RBX through the multiplier, the shifter, a vector
// unit and memory at RSP, and stores the result where RDI points. self_test.cpp knows the answer.

  .section .rodata
  .globl twinvm_self_test_start, twinvm_self_test_end
twinvm_self_test_start:
  mov %rbx, %rax
1:
  imul %rsi, %rax
  rol $23, %rax
  movq %rax, %xmm0
  paddq %xmm0, %xmm0
  movq %xmm0, (%rsp)
  add (%rsp), %rax
  xor %rcx, %rax
  dec %rcx
  jnz 1b
  mov %rax, (%rdi)
twinvm_self_test_end:

  .section .note.GNU-stack, "", @progbits
