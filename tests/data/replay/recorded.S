// Counts for some milliseconds, prints a word and ends with status 3.
#include <sys/syscall.h>

        .globl _start
_start: mov $30000000, %ecx
1:      add $0x12345678, %rbx
        dec %ecx
        jnz 1b
        mov $SYS_write, %eax
        mov $1, %edi
        lea word(%rip), %rsi
        mov $end - word, %edx
        syscall
        mov $SYS_exit_group, %eax
        mov $3, %edi
        syscall
word:   .ascii "recorded\n"
end:
