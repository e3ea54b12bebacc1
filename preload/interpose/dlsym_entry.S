/* dlsym(handle, name). RTLD_NEXT and RTLD_DEFAULT depend on the return address, so a lookup that is not
 * ours must reach the real dlsym by a jump. dlsym_route(handle, name) says where to jump; the caller's address
 * goes along as a third argument. */
    .text
    .globl dlsym
    .type dlsym, %function
dlsym:
    .cfi_startproc
#if defined(__x86_64__)
    endbr64
    push %rdi
    .cfi_adjust_cfa_offset 8
    push %rsi
    .cfi_adjust_cfa_offset 8
    push %rdx
    .cfi_adjust_cfa_offset 8
    call dlsym_route
    pop %rdx
    .cfi_adjust_cfa_offset -8
    pop %rsi
    .cfi_adjust_cfa_offset -8
    pop %rdi
    .cfi_adjust_cfa_offset -8
    mov (%rsp), %rdx
    jmp *%rax
#elif defined(__aarch64__)
    stp x29, x30, [sp, -32]!
    .cfi_adjust_cfa_offset 32
    .cfi_offset x29, -32
    .cfi_offset x30, -24
    stp x0, x1, [sp, 16]
    bl dlsym_route
    mov x16, x0
    ldp x0, x1, [sp, 16]
    ldp x29, x30, [sp], 32
    .cfi_adjust_cfa_offset -32
    .cfi_restore x29
    .cfi_restore x30
    mov x2, x30
    br x16
#else
#error "unsupported architecture"
#endif
    .cfi_endproc
    .size dlsym, . - dlsym
    .section .note.GNU-stack, "", %progbits
