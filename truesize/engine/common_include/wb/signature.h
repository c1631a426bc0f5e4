// Writes a function's types into the binary as text, where signature.py finds them.
// It uses no header, so that clang and NVRTC can both compile it.
#pragma once

#ifdef __CUDACC_RTC__
#define WB_CONSTEXPR __host__ __device__ constexpr
#else
#define WB_CONSTEXPR constexpr
#endif

struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;

namespace wb {

struct Error;

template <char Letter, int Size = 0> struct Described {
    static constexpr char passing = ' ', letter = Letter, size = '0' + Size;
};

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;
template <class Element> struct Only {
    template <class T> requires is_same<T, Element> WB_CONSTEXPR operator T() const { return T(); }
};

// Whether T is a plain struct of nothing but Elements, as a float4 is of floats.
template <class T, class Element, class... Given> WB_CONSTEXPR bool is_made_of() {
    if constexpr (sizeof...(Given) * sizeof(Element) >= sizeof(T)) return true;
    else if constexpr (sizeof...(Given) < 32 && requires { T{Given()..., Only<Element>()}; })
        return is_made_of<T, Element, Given..., Only<Element>>();
    else return false;
}

// Such a struct has its element's letter, as a capital. Any other has 's'.
template <class T> WB_CONSTEXPR auto describe_struct() {
    if constexpr (!requires { sizeof(T); }) return Described<'s'>();
    else if constexpr (!__is_aggregate(T) || __is_union(T)) return Described<'s'>();
    else if constexpr (is_made_of<T, float>()) return Described<'F', 4>();
    else if constexpr (is_made_of<T, double>()) return Described<'F', 8>();
    else if constexpr (is_made_of<T, short>()) return Described<'I', 2>();
    else if constexpr (is_made_of<T, int>()) return Described<'I', 4>();
    else if constexpr (is_made_of<T, long>() || is_made_of<T, long long>()) return Described<'I', 8>();
    else if constexpr (is_made_of<T, signed char>()) return Described<'I', 1>();
    else if constexpr (is_made_of<T, unsigned char>()) return Described<'U', 1>();
    else if constexpr (is_made_of<T, unsigned>()) return Described<'U', 4>();
    else return Described<'s'>();
}

template <class T, bool IsEnum = __is_enum(T)> struct Type : decltype(describe_struct<T>()) {};
template <class T> struct Type<T, true> : Described<'i', sizeof(T)> {};
#define WB_TYPE(T, ...) template <> struct Type<T, false> : Described<__VA_ARGS__> {};
#define WB_INTEGERS(T) WB_TYPE(signed T, 'i', sizeof(T)) WB_TYPE(unsigned T, 'u', sizeof(T))
WB_INTEGERS(char) WB_INTEGERS(short) WB_INTEGERS(int) WB_INTEGERS(long) WB_INTEGERS(long long)
WB_TYPE(char, 'c') WB_TYPE(bool, 'b') WB_TYPE(void, 'v') WB_TYPE(Error, 'e')
WB_TYPE(float, 'f', 4) WB_TYPE(double, 'f', 8) WB_TYPE(__half, 'f', 2) WB_TYPE(__nv_bfloat16, 'g', 2)
WB_TYPE(__half2, 'F', 2) WB_TYPE(__nv_bfloat162, 'G', 2)
#undef WB_INTEGERS
#undef WB_TYPE

template <class T> struct Target : Type<T> { static constexpr char passing = '*'; };
template <class T> struct Target<T*> : Described<'p'> { static constexpr char passing = '*'; };
template <class T> struct Target<volatile T> : Target<T> {};
template <class T> struct Target<const T> : Target<T> { static constexpr char passing = '&'; };
template <class T> struct Target<const volatile T> : Target<const T> {};
template <class T> struct Type<T*, false> : Target<T> {};
template <class T, decltype(sizeof 0) Columns> struct Type<T (*)[Columns], false> : Type<T*> {};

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
