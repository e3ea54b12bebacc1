#include "preload/unwind/arch.h"

bool arch_undo_call(struct memory *memory, struct frame *frame) {
    uintptr_t sp = frame->registers[ARCH_SP], return_address;
    /* A call leaves rsp 8 off the 16-byte grid. A return to a smashed address leaves it on the grid. */
    if (sp % 16 != 8 || !memory_read(memory, sp, &return_address, sizeof return_address))
        return false;
    frame->registers[ARCH_PC] = return_address;
    frame->registers[ARCH_SP] = sp + sizeof return_address;
    frame->exact = false;
    return true;
}

void arch_frame_from_context(const ucontext_t *context, struct frame *frame) {
    static const uint8_t slots[ARCH_REGISTERS] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                                  REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                                  REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    for (int number = 0; number < ARCH_REGISTERS; number++)
        frame->registers[number] = context->uc_mcontext.gregs[slots[number]];
    frame->known = (UINT64_C(1) << ARCH_REGISTERS) - 1;
    frame->exact = true;
}
