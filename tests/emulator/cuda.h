// CUDA's keywords, warp operations and atomics for g++. Only NVRTC says what is valid CUDA.
// Like NVRTC it includes no system header, which also keeps a build short.
#pragma once
#include "arithmetic.h"
#include "scheduler.h"

#define __global__
#define __device__
#define __host__
#define __constant__ const
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __builtin_assume(condition) ((condition) ? void() : __builtin_trap())
// Shared variables are all that a kernel's library has in .bss, which is poisoned for each block.
#define __shared__ static __attribute__((used))

constexpr int warpSize = 32;

#define __syncthreads() void(emulator::meet_block(__LINE__, false))
#define __syncthreads_count(...) emulator::meet_block(__LINE__, (__VA_ARGS__))
#define __syncthreads_or(...) int(emulator::meet_block(__LINE__, (__VA_ARGS__)) != 0)
#define __syncthreads_and(...) int(emulator::meet_block(__LINE__, !(__VA_ARGS__)) == 0)
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __trap() { __builtin_trap(); }

namespace emulator {

template <class T> Word to_word(T value) {
  static_assert(sizeof(T) <= sizeof(Word), "a warp exchanges at most 64 bits");
  Word word = 0;
  __builtin_memcpy(&word, &value, sizeof value);
  return word;
}

template <class T> T from_word(Word word) {
  T value;
  __builtin_memcpy(&value, &word, sizeof value);
  return value;
}

// A source outside the lane's segment gives its own value back; an absent one gives poison.
template <class T> T shuffle(unsigned mask, T value, int source, int width) {
  const Exchange all = meet_warp(Meeting::shuffle, mask, to_word(value));
  if (source < 0 || source / width != lane() / width) return value;
  return from_word<T>(all.lanes >> source & 1 ? all.words[source] : ~Word(0));
}

inline unsigned lanes_with(Exchange all, Word word) {
  unsigned lanes = 0;
  for (int other = 0; other < warpSize; ++other) lanes |= unsigned(all.words[other] == word) << other;
  return lanes & all.lanes;
}

// Replaces a value and returns the old one. Threads are never interrupted, so this is atomic.
template <class T> T replace(T* address, T value) {
  const T old = *address;
  *address = value;
  return old;
}

template <class> struct Caller;
template <class... Parameters> struct Caller<void (*)(Parameters...)> {
  template <auto kernel, int... index> static void spread(void** arguments) {
    kernel(*static_cast<Parameters*>(arguments[index])...);
  }
  template <auto kernel> static void call(void** arguments) {
    spread<kernel, __integer_pack(int(sizeof...(Parameters)))...>(arguments);
  }
  // The compiler spells out the parameters' types, with every typedef resolved.
  static const char* signature() { return __PRETTY_FUNCTION__; }
};

}  // namespace emulator

#define EMULATOR_EXPORT(...)                                                            \
  extern "C" char __bss_start[] __attribute__((visibility("hidden")));                  \
  extern "C" char _end[] __attribute__((visibility("hidden")));                         \
  using Exported = emulator::Caller<decltype(+__VA_ARGS__)>;                            \
  extern "C" void kernel_call(void** arguments) { Exported::call<__VA_ARGS__>(arguments); } \
  extern "C" const char* kernel_signature() { return Exported::signature(); }           \
  extern "C" char* kernel_shared(bool end) { return end ? _end : __bss_start; }

inline void __syncwarp(unsigned mask = ~0u) { meet_warp(emulator::Meeting::sync, mask, 0); }
// CUDA promises no more than this: lanes need not run together.
inline unsigned __activemask() { return 1u << emulator::lane(); }
inline unsigned __ballot_sync(unsigned mask, int vote) {
  return lanes_with(meet_warp(emulator::Meeting::vote, mask, vote != 0), 1);
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
template <class T> unsigned __match_any_sync(unsigned mask, T value) {
  const emulator::Word word = emulator::to_word(value);
  return lanes_with(meet_warp(emulator::Meeting::match, mask, word), word);
}

template <class T> auto __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
  return emulator::shuffle(mask, +value, emulator::lane() / width * width + (source & (width - 1)), width);
}
template <class T> auto __shfl_up_sync(unsigned mask, T value, int delta, int width = warpSize) {
  return emulator::shuffle(mask, +value, emulator::lane() - delta, width);
}
template <class T> auto __shfl_down_sync(unsigned mask, T value, int delta, int width = warpSize) {
  return emulator::shuffle(mask, +value, emulator::lane() + delta, width);
}
template <class T> auto __shfl_xor_sync(unsigned mask, T value, int bits, int width = warpSize) {
  // Unlike the others, this one may read from an earlier segment.
  const int source = emulator::lane() ^ bits;
  return emulator::shuffle(mask, +value, source, source < emulator::lane() ? warpSize : width);
}

// Overloads rather than templates, so that a type that CUDA lacks does not compile here either.
#define ATOMIC(name, T, result) \
  inline T name(T* p, T v) { return emulator::replace<T>(p, result); }
#define ORDER_AND_BIT_ATOMICS(T)   \
  ATOMIC(atomicMin, T, min(*p, v)) \
  ATOMIC(atomicMax, T, max(*p, v)) \
  ATOMIC(atomicAnd, T, *p & v)     \
  ATOMIC(atomicOr, T, *p | v)      \
  ATOMIC(atomicXor, T, *p ^ v)
#define INTEGER_ATOMICS(T)                  \
  ORDER_AND_BIT_ATOMICS(T)                  \
  ATOMIC(atomicAdd, T, (T)(0ull + *p + v))  \
  ATOMIC(atomicExch, T, v)                  \
  inline T atomicCAS(T* p, T expected, T v) { return emulator::replace(p, *p == expected ? v : *p); }
INTEGER_ATOMICS(int)
INTEGER_ATOMICS(unsigned)
INTEGER_ATOMICS(unsigned long long)
ORDER_AND_BIT_ATOMICS(long long)
ATOMIC(atomicSub, int, int(0ull + *p - v))
ATOMIC(atomicSub, unsigned, *p - v)
ATOMIC(atomicInc, unsigned, *p >= v ? 0 : *p + 1)
ATOMIC(atomicDec, unsigned, *p == 0 || *p > v ? v : *p - 1)
ATOMIC(atomicExch, float, v)
ATOMIC(atomicAdd, float, (emulator::current->added_floats = true, *p + v))
ATOMIC(atomicAdd, double, (emulator::current->added_floats = true, *p + v))
#undef ATOMIC

template <class T> T __ldg(const T* address) { return *address; }
template <class T> T __ldcg(const T* address) { return *address; }
template <class T> T __ldcs(const T* address) { return *address; }
template <class T> void __stcg(T* address, T value) { *address = value; }
template <class T> void __stcs(T* address, T value) { *address = value; }
