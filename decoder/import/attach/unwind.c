#include "decoder/import/attach/unwind.h"

#include "common/frame_pointer.h"
#include "common/system_call.h"
#include "common/x86_64.h"
#include "decoder/import/attach/halt.h"
#include "decoder/import/attach/modules.h"

#include <elfutils/libdwfl.h>
#include <sys/uio.h>

enum { MOST_FRAMES = 128, PAGE_BYTES = 4096, STACK_PAGES = 64, RED_ZONE_BYTES = 128 };
enum { SCAN_BYTES = 512 }; /* a larger frame may hold stale ones, so stopping the thread is the safer way */

/* One thread at one instant. It is unwound from this copy, after it has gone on. */
static struct {
    const struct target *target;
    uint64_t registers[REGISTER_COUNT];
    bool has_all_registers, has_frame_pointer;
    uintptr_t stack_start;
    size_t stack_bytes;
    char stack[STACK_PAGES * PAGE_BYTES];
    uintptr_t *pcs;
} moment;

/* Page by page, since a read ends at the first piece that is not mapped. */
static void copy_stack(void) {
    struct iovec to = {moment.stack, sizeof moment.stack}, pages[STACK_PAGES];
    moment.stack_start = (moment.registers[REGISTER_SP] - RED_ZONE_BYTES) / PAGE_BYTES * PAGE_BYTES;
    for (size_t i = 0; i < STACK_PAGES; i++)
        pages[i] = (struct iovec){(void *)(moment.stack_start + i * PAGE_BYTES), PAGE_BYTES};
    moment.stack_bytes = max64(process_vm_readv(moment.target->pid, &to, 1, pages, STACK_PAGES, 0), 0);
}

static void copy_halted(UNUSED void *context, const uint64_t *registers) {
    memcpy(moment.registers, registers, sizeof moment.registers);
    moment.has_all_registers = true;
    copy_stack();
}

static bool read_bytes(UNUSED void *context, uintptr_t address, void *to, size_t bytes) {
    uintptr_t offset = address - moment.stack_start;
    if (offset >= moment.stack_bytes || moment.stack_bytes - offset < bytes)
        return target_read(moment.target, address, to, bytes);
    memcpy(to, moment.stack + offset, bytes);
    return true;
}

static bool read_word(UNUSED Dwfl *modules, Dwarf_Addr address, Dwarf_Word *word, void *context) {
    if (!read_bytes(context, address, word, sizeof *word))
        return false;
#ifdef __aarch64__
    *word &= (UINT64_C(1) << 48) - 1; /* libdw would take a return address's signature for part of it */
#endif
    return true;
}

static bool give_registers(Dwfl_Thread *thread, UNUSED void *context) {
    if (moment.has_all_registers)
        return dwfl_thread_state_registers(thread, 0, REGISTER_COUNT, moment.registers);
    dwfl_thread_state_register_pc(thread, moment.registers[REGISTER_PC]);
    if (moment.has_frame_pointer)
        dwfl_thread_state_registers(thread, REGISTER_FP, 1, &moment.registers[REGISTER_FP]);
    return dwfl_thread_state_registers(thread, REGISTER_SP, 1, &moment.registers[REGISTER_SP]);
}

/* To libdw, the copy is the process's only thread. */
static pid_t next_thread(Dwfl *modules, UNUSED void *context, void **previous) {
    bool is_first = !*previous;
    *previous = &moment;
    return is_first ? dwfl_pid(modules) : 0;
}

static int add_frame(Dwfl_Frame *frame, UNUSED void *context) {
    Dwarf_Addr pc;
    bool is_exact;
    if (!dwfl_frame_pc(frame, &pc, &is_exact) || !dwfl_addrmodule(moment.target->modules, pc - !is_exact))
        return DWARF_CB_ABORT;
    arrput(moment.pcs, pc - !is_exact); /* within the call, not after it */
    return arrlen(moment.pcs) < MOST_FRAMES ? DWARF_CB_OK : DWARF_CB_ABORT;
}

static void follow_stack(void) {
    static const Dwfl_Thread_Callbacks callbacks = {
        .next_thread = next_thread, .memory_read = read_word, .set_initial_registers = give_registers};
    const struct target *target = moment.target;
    arrsetlen(moment.pcs, 0);
    if (dwfl_pid(target->modules) == target->pid ||
        dwfl_attach_state(target->modules, NULL, target->pid, &callbacks, NULL))
        dwfl_getthread_frames(target->modules, target->pid, add_frame, NULL);
}

static bool is_in_c_library(uintptr_t pc) {
    const char *name = base_name(target_place(moment.target, pc).module);
    return starts_with(name, "libc.so") || starts_with(name, "libc-2") || starts_with(name, "libpthread");
}

/* Every stack starts in the C library, or one frame before it. */
static bool is_whole(void) {
    bool has_left = false;
    FOR_EACH (pc, moment.pcs) {
        if (has_left && starts_with(target_place(moment.target, pc).function, "__libc_start_main"))
            return true;
        has_left |= !is_in_c_library(pc);
    }
    return arrlen(moment.pcs) == MOST_FRAMES || (has_left && is_in_c_library(arrlast(moment.pcs)));
}

static bool is_code(UNUSED void *context, uintptr_t address) {
    return dwfl_addrmodule(moment.target->modules, address);
}

static bool find_function(UNUSED void *context, uintptr_t address, struct extent *function) {
    struct code_place place = target_place(moment.target, address);
    *function = (struct extent){.start = place.function_start, .end = place.function_end};
    return place.function_end;
}

static const struct code_reader reader = {
    .read = read_bytes, .is_code = is_code, .find_function = find_function};

/* libdw starts again from the innermost frame, so `*known` of the frames are not new. */
static size_t unwind_with(void *known, uintptr_t frame_pointer, struct caller *callers, size_t capacity) {
    moment.registers[REGISTER_FP] = frame_pointer;
    moment.has_frame_pointer = true;
    follow_stack();
    if (!is_whole())
        return 0;
    size_t count = 0;
    for (ptrdiff_t i = *(ptrdiff_t *)known; i < arrlen(moment.pcs) && count < capacity; i++) {
        callers[count] = (struct caller){.address = moment.pcs[i]};
        x86_call_before(&reader, moment.pcs[i] + 1, &callers[count++].callee);
    }
    return count;
}

/* Of the last frame so far. libdw does not give it, but it lies just above that frame's return address. */
static uintptr_t last_stack_pointer(void) {
    uintptr_t sp = moment.registers[REGISTER_SP], end = moment.stack_start + moment.stack_bytes;
    Dwarf_Word word;
    for (ptrdiff_t i = 1; i < arrlen(moment.pcs) && sp < end && read_word(NULL, sp, &word, NULL);
         sp += sizeof word)
        i += word == moment.pcs[i] + 1;
    return sp;
}

/* For a stack that has been followed as far as a function whose rules need the frame pointer. */
static bool follow_from_frame_pointer(void) {
    ptrdiff_t known = arrlen(moment.pcs);
    struct frame_pointer_search search = {.reader = reader,
                                          .sp = last_stack_pointer(),
                                          .scan_bytes = SCAN_BYTES,
                                          .unwind = unwind_with,
                                          .context = &known};
    if (!IS_X86_64 || !known || !find_function(NULL, arrlast(moment.pcs), &search.function))
        return false;
    search.pc = arrlast(moment.pcs) + (known > 1);
    if (frame_pointer_recover(&search))
        return true;
    moment.has_frame_pointer = false;
    follow_stack();
    return false;
}

/* /proc gives only two registers. */
static bool follow_sleeper(pid_t pid, pid_t tid, const struct system_call *call) {
    moment.registers[REGISTER_SP] = call->sp;
    moment.registers[REGISTER_PC] = call->pc;
    moment.has_all_registers = moment.has_frame_pointer = false;
    copy_stack();
    struct system_call again;
    if (!system_call_read(pid, tid, &again) || again.sp != call->sp || again.pc != call->pc)
        return false;
    follow_stack();
    return is_whole() || follow_from_frame_pointer() || !halt_goes_unnoticed(call->number);
}

/* A launcher has a store too, but no process group. A forked worker inherits no thread. */
static bool is_of_communication(struct code_place place) {
    return starts_with(base_name(place.module), "libnccl") || starts_with(place.function, "_ZN4gloo") ||
           starts_with(place.function, "_ZN4c10d16ProcessGroup");
}

uintptr_t *unwind_addresses(struct target *target, pid_t tid) {
    moment.target = target;
    arrsetlen(moment.pcs, 0);
    struct system_call call;
    if (!system_call_read(target->pid, tid, &call) || !follow_sleeper(target->pid, tid, &call)) {
        int error = halt_thread(tid, copy_halted, NULL);
        if (!error)
            follow_stack();
        else if (error != ESRCH && error != ETIMEDOUT)
            target->attached.ptrace_error = error;
    }
    return moment.pcs;
}

int64_t unwind_thread(struct target *target, pid_t tid) {
    if (!target->modules || target->attached.memory_error)
        return 0;
    uintptr_t *pcs = unwind_addresses(target, tid);
    int64_t *frames = NULL;
    FOR_EACH (pc, pcs) {
        struct code_place place = target_place(moment.target, pc);
        target->communicates |= is_of_communication(place);
        const char *function =
            format("%.*s", (int)strcspn(place.function, "@"), place.function); /* less its version */
        arrput(frames, synthetic_frame(&target->trace, LANGUAGE_NATIVE, place.module, function,
                                       (int64_t)place.offset, place.build_id));
    }
    int64_t site = synthetic_site(&target->trace, frames);
    arrfree(frames);
    return site;
}
