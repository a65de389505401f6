/* SKB_WIDEST(name, body) defines `name`, which runs `void body(void*)` with AVX2 if the
   processor has it. `body` is a Cython function, so the loops are written once. */
#if defined(__GNUC__) && defined(__x86_64__)
#define SKB_WIDEST(name, body)                                                          \
    static void body(void*);                                                            \
    __attribute__((target("avx2,fma"), flatten)) static void name##_avx2(void* task) {  \
        body(task);                                                                     \
    }                                                                                   \
    static void name(void* task) {                                                      \
        if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))            \
            name##_avx2(task);                                                          \
        else                                                                            \
            body(task);                                                                 \
    }
#else
#define SKB_WIDEST(name, body) \
    static void body(void*);   \
    static void name(void* task) { body(task); }
#endif

typedef double* __restrict skb_output;
typedef const double* __restrict skb_input;
