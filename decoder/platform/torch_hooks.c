#include "decoder/platform/torch_hooks.h"

#include "decoder/base/text.h"

static const struct {
    enum torch_loss loss;
    const char *name;
} hooks[] = {
#define X(bit, NAME, part, loss, since, name) [bit] = {LOSS_##loss, name},
    TORCH_HOOKS(X)
#undef X
};

unsigned missing_hooks_losses(uint64_t missing_hooks) {
    unsigned losses = 0;
    for (unsigned hook = 0; missing_hooks && hook < COUNT(hooks); hook++)
        if (missing_hooks & torch_bit(hook))
            losses |= hooks[hook].loss;
    return losses;
}

char *missing_hooks_text(uint64_t missing_hooks) {
    static const struct {
        enum torch_loss loss;
        const char *text;
    } losses[] = {{LOSS_NAMES, "groups' names"},
                  {LOSS_BARRIERS, "some barriers"},
                  {LOSS_CREATION, "whom a group's creation waits for"},
                  {LOSS_STORE, "waits for the store"},
                  {LOSS_GLOO, "all of Gloo"},
                  {LOSS_GLOO_KINDS, "the kinds of some Gloo collectives"},
                  {LOSS_GLOO_PAIRS, "some of Gloo's sends and receives"},
                  {LOSS_GLOO_WAITS, "some waits for Gloo"}};
    unsigned lost = missing_hooks_losses(missing_hooks), first = __builtin_ctzll(missing_hooks);
    if (lost & LOSS_GLOO)
        lost &= ~(LOSS_GLOO_KINDS | LOSS_GLOO_PAIRS | LOSS_GLOO_WAITS);
    char *text = NULL;
    for (size_t i = 0; i < COUNT(losses); i++)
        if (lost & losses[i].loss)
            append(&text, "%s%s", text ? ", " : "", losses[i].text);
    append(&text, "%s: this PyTorch lacks %s", text ? "" : "some calls",
           first < COUNT(hooks) ? hooks[first].name : "a function");
    int others = __builtin_popcountll(missing_hooks) - 1;
    append(&text, others ? " and %d more that ranktrace hooks" : ", which ranktrace hooks", others);
    return text;
}
