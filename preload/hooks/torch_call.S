/* void *call_watching_for_throw(function, const struct arguments *): calls the function with the seven
 * arguments. Its frame has a personality routine of our own, which the unwinder calls when an exception
 * passes. A cleanup handler would do the same, but would bring a libgcc_s of our choice into the job. */
#ifdef __x86_64__
    .text
    .globl call_watching_for_throw
    .hidden call_watching_for_throw
    .type call_watching_for_throw, %function
call_watching_for_throw:
    .cfi_startproc
    .cfi_personality 0x1b, torch_personality
    push 48(%rsi)
    .cfi_adjust_cfa_offset 8
    mov %rdi, %r11
    mov %rsi, %rax
    mov (%rax), %rdi
    mov 8(%rax), %rsi
    mov 16(%rax), %rdx
    mov 24(%rax), %rcx
    mov 32(%rax), %r8
    mov 40(%rax), %r9
    call *%r11
    add $8, %rsp
    .cfi_adjust_cfa_offset -8
    ret
    .cfi_endproc
    .size call_watching_for_throw, . - call_watching_for_throw
#endif
    .section .note.GNU-stack, "", %progbits
