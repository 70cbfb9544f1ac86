// What an emulated kernel may ask of the scheduler, which is a library of its own.
#pragma once

struct dim3 {
  unsigned x, y, z;
};

namespace emulator {

typedef unsigned long long Word;

// Lanes meet only if they name the same operation and the same mask.
enum class Meeting { sync, vote, shuffle, match };

// The lanes that took part in a meeting, and the word that each brought.
struct Exchange {
  unsigned lanes;
  const Word* words;
};

// Mirrored by `_Launch` in kernel.py.
struct Launch {
  void (*kernel)(void**);
  void** arguments;
  dim3 grid, block;
  char *static_shared, *static_shared_end, *dynamic_shared, *dynamic_shared_end;
  bool backwards;
  bool added_floats;  // set by a floating-point atomic, whose rounding depends on the order
};

extern Launch* current;

int lane();
Exchange meet_warp(Meeting kind, unsigned mask, Word word);
int meet_block(int line, bool vote);  // the number of true votes

}  // namespace emulator

extern dim3 threadIdx, blockIdx, blockDim, gridDim;
