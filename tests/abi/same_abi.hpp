// same_abi<Ours, Theirs>: whether a function that we declare with plain types can stand for the real one.
#define __CUDA_RUNTIME_H__ // keeps out the C++ overloads, which nccl.h would include
#define __CUDA_API_VERSION_INTERNAL // declares each version of a driver function by its own name
#include <cuda.h>
#undef __CUDA_API_VERSION_INTERNAL
#include <cuda_runtime_api.h>
#include <nccl.h>
#if __has_include(<nccl_device/host.h>)
#include <nccl_device/host.h>
#endif
#include <type_traits>

#include "preload/hooks/shared/gpu_types.h"

template <class T> constexpr bool is_number = std::is_integral_v<T> || std::is_enum_v<T>;

// void * stands for any pointer. Any other pointer is read or written through, so its target counts too.
template <class Ours, class Theirs> constexpr bool same_value() {
    if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
        using Target = std::remove_pointer_t<Ours>;
        if constexpr (std::is_void_v<Target> || std::is_function_v<Target>)
            return true;
        else
            return same_value<Target, std::remove_pointer_t<Theirs>>();
    } else if constexpr ((is_number<Ours> && is_number<Theirs>) ||
                         (std::is_class_v<Ours> && std::is_class_v<Theirs>)) {
        return sizeof(Ours) == sizeof(Theirs) && alignof(Ours) == alignof(Theirs);
    } else {
        return std::is_same_v<Ours, Theirs>;
    }
}

template <class A, class... As, class B, class... Bs> constexpr bool same_call(A (*)(As...), B (*)(Bs...)) {
    if constexpr (sizeof...(As) == sizeof...(Bs))
        return same_value<A, B>() && (same_value<As, Bs>() && ...);
    else
        return false;
}

template <class Ours, class Theirs> constexpr bool same_abi = same_call((Ours *)nullptr, (Theirs *)nullptr);

// For a hook that also serves an older release's longer parameter list. Whole registers pass either way.
template <class... As, class B, class... Bs> constexpr bool forwards_call(int (*)(As...), B (*)(Bs...)) {
    return sizeof...(Bs) <= sizeof...(As) && sizeof...(As) <= 6 && ((sizeof(As) == 8) && ...) &&
           ((is_number<Bs> || std::is_pointer_v<Bs>) && ...);
}

template <class Ours, class Theirs> constexpr bool forwards = forwards_call((Ours *)nullptr, (Theirs *)nullptr);
