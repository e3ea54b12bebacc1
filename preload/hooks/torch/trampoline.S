/* void *call_watching_for_throw(function, const struct arguments *): calls the function with the seven
 * arguments. Its frame has a personality routine of our own, which the unwinder calls when an exception
 * passes. A cleanup handler would do the same, but would bring a libgcc_s of our choice into the job. */
    .text
    .globl call_watching_for_throw
    .hidden call_watching_for_throw
    .type call_watching_for_throw, %function
call_watching_for_throw:
    .cfi_startproc
    .cfi_personality 0x1b, torch_personality
#if defined(__x86_64__)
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
#elif defined(__aarch64__)
    stp x29, x30, [sp, -16]!
    .cfi_def_cfa_offset 16
    .cfi_offset x29, -16
    .cfi_offset x30, -8
    mov x29, sp
    mov x16, x0
    ldr x8, [x1, 48]
    ldp x4, x5, [x1, 32]
    ldp x2, x3, [x1, 16]
    ldp x0, x1, [x1]
    blr x16
    ldp x29, x30, [sp], 16
    .cfi_def_cfa_offset 0
    .cfi_restore x29
    .cfi_restore x30
    ret
#endif
    .cfi_endproc
    .size call_watching_for_throw, . - call_watching_for_throw

#ifdef __aarch64__
/* pass_on(six arguments, function, x8): jumps to the function. */
    .globl pass_on
    .hidden pass_on
    .type pass_on, %function
pass_on:
    .cfi_startproc
    mov x16, x6
    mov x8, x7
    br x16
    .cfi_endproc
    .size pass_on, . - pass_on
#endif
    .section .note.GNU-stack, "", %progbits
