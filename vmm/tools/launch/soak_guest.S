// guest/soak.c as it was built, so that the program needs no file beside itself.

  .section .rodata
  .globl twinvm_soak_start, twinvm_soak_end
twinvm_soak_start:
  .incbin SOAK_GUEST
twinvm_soak_end:

  .section .note.GNU-stack, "", @progbits
