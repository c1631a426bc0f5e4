// Writes a function's types into the binary as text, where signature.py finds them.
// It uses no header, so that clang and NVRTC can both compile it.
#pragma once

#ifdef __CUDACC_RTC__
#define WB_CONSTEXPR __host__ __device__ constexpr
#else
#define WB_CONSTEXPR constexpr
#endif

struct __half;
struct __nv_bfloat16;

namespace wb {

struct Error;

template <char Letter, int Size = 0> struct Described {
    static constexpr char passing = ' ', letter = Letter, size = '0' + Size;
};

template <class T, bool IsEnum = __is_enum(T)> struct Type : Described<'s'> {};
template <class T> struct Type<T, true> : Described<'i', sizeof(T)> {};
#define WB_TYPE(T, ...) template <> struct Type<T, false> : Described<__VA_ARGS__> {};
#define WB_INTEGERS(T) WB_TYPE(signed T, 'i', sizeof(T)) WB_TYPE(unsigned T, 'u', sizeof(T))
WB_INTEGERS(char) WB_INTEGERS(short) WB_INTEGERS(int) WB_INTEGERS(long) WB_INTEGERS(long long)
WB_TYPE(char, 'c') WB_TYPE(bool, 'b') WB_TYPE(void, 'v') WB_TYPE(Error, 'e')
WB_TYPE(float, 'f', 4) WB_TYPE(double, 'f', 8) WB_TYPE(__half, 'f', 2) WB_TYPE(__nv_bfloat16, 'g', 2)
#undef WB_INTEGERS
#undef WB_TYPE

template <class T> struct Target : Type<T> { static constexpr char passing = '*'; };
template <class T> struct Target<T*> : Described<'p'> { static constexpr char passing = '*'; };
template <class T> struct Target<volatile T> : Target<T> {};
template <class T> struct Target<const T> : Target<T> { static constexpr char passing = '&'; };
template <class T> struct Target<const volatile T> : Target<const T> {};
template <class T> struct Type<T*, false> : Target<T> {};

template <int Count> struct Signature {
    char opening[13];
    struct { char passing, letter, size; } types[Count];
    char closing;
};

template <class Result, class... Parameters>
WB_CONSTEXPR Signature<1 + sizeof...(Parameters)> describe(Result (*)(Parameters...)) {
    return {{'W', 'B', '_', 'S', 'I', 'G', 'N', 'A', 'T', 'U', 'R', 'E', '['},
            {{Type<Result>::passing, Type<Result>::letter, Type<Result>::size},
             {Type<Parameters>::passing, Type<Parameters>::letter, Type<Parameters>::size}...},
            ']'};
}

}  // namespace wb
