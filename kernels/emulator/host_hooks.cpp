// The hooks that -fsanitize=thread calls for what only host code does: std::atomic, static guards, vtables.
#include <cstdint>

extern "C" {

void __tsan_init() {}
void __tsan_vptr_update(void** /*at*/, void* /*value*/) {}
void __tsan_vptr_read(void** /*at*/) {}
void __tsan_atomic_thread_fence(int /*order*/) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
void __tsan_atomic_signal_fence(int /*order*/) {}

#define SPMDCHECK_UPDATE(bits, name, builtin)                                                           \
  uint##bits##_t __tsan_atomic##bits##_##name(volatile uint##bits##_t* at, uint##bits##_t value, int) { \
    return builtin(at, value, __ATOMIC_SEQ_CST);                                                        \
  }
#define SPMDCHECK_COMPARE(bits, name)                                                                   \
  int __tsan_atomic##bits##_##name(volatile uint##bits##_t* at, uint##bits##_t* expected,               \
                                   uint##bits##_t value, int, int) {                                    \
    return __atomic_compare_exchange_n(at, expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST); \
  }
#define SPMDCHECK_ATOMICS(bits)                                                              \
  uint##bits##_t __tsan_atomic##bits##_load(const volatile uint##bits##_t* at, int) {        \
    return __atomic_load_n(at, __ATOMIC_SEQ_CST);                                            \
  }                                                                                          \
  void __tsan_atomic##bits##_store(volatile uint##bits##_t* at, uint##bits##_t value, int) { \
    __atomic_store_n(at, value, __ATOMIC_SEQ_CST);                                           \
  }                                                                                          \
  SPMDCHECK_UPDATE(bits, exchange, __atomic_exchange_n)                                      \
  SPMDCHECK_UPDATE(bits, fetch_add, __atomic_fetch_add)                                      \
  SPMDCHECK_UPDATE(bits, fetch_sub, __atomic_fetch_sub)                                      \
  SPMDCHECK_UPDATE(bits, fetch_and, __atomic_fetch_and)                                      \
  SPMDCHECK_UPDATE(bits, fetch_or, __atomic_fetch_or)                                        \
  SPMDCHECK_UPDATE(bits, fetch_xor, __atomic_fetch_xor)                                      \
  SPMDCHECK_COMPARE(bits, compare_exchange_strong)                                           \
  SPMDCHECK_COMPARE(bits, compare_exchange_weak)

SPMDCHECK_ATOMICS(8)
SPMDCHECK_ATOMICS(16)
SPMDCHECK_ATOMICS(32)
SPMDCHECK_ATOMICS(64)

}  // extern "C"
