// Runs a CUDA grid on one CPU thread: block after block, with a coroutine for each CUDA thread.
//
// The order is as unfair as CUDA allows. A thread runs until it must wait, and a warp until all of
// it stands at a block barrier, so code that lacks a barrier reads stale or poisoned memory.
#include "scheduler.h"

#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

#include <algorithm>
#include <iterator>

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

Launch* current;

namespace {

constexpr int MOST_THREADS = 1024, WARP = 32, STACK_BYTES = 128 * 1024, POISON = 0xff;
constexpr int FAULTS[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE};

enum class State { fresh, ready, at_warp, at_block, finished };

struct Thread {
  // Jumps switch stacks without the system calls that swapcontext makes.
  jmp_buf beginning, paused;
  dim3 index;
  State state;
  Meeting kind;
  unsigned mask, met;
  int line;
  Word brought;
};

Thread threads[MOST_THREADS];
Word exchanged[MOST_THREADS];
alignas(64) char stacks[MOST_THREADS][STACK_BYTES];
int made, running, block_size, true_votes;
jmp_buf in_scheduler;
sigjmp_buf after_failure;
char failure[256];

[[noreturn]] void fail(const char* cause) {
  snprintf(failure, sizeof failure, "%s (block %u,%u,%u, thread %d)", cause, blockIdx.x, blockIdx.y,
           blockIdx.z, running);
  siglongjmp(after_failure, 1);
}

void on_fault(int signal) {
  if (signal == SIGSEGV || signal == SIGBUS) fail("access out of bounds");
  if (signal == SIGFPE) fail("integer division by zero");
  fail("undefined behaviour: an index out of bounds, signed overflow, a bad shift or alignment");
}

// The first visit only marks the place from which every later block starts this thread.
void thread_main() {
  if (_setjmp(threads[running].beginning)) {
    current->kernel(current->arguments);
    threads[running].state = State::finished;
  }
  _longjmp(in_scheduler, 1);
}

void make_thread(int number) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks[number];
  // Unequal tops keep the stacks from competing for the same cache lines.
  context.uc_stack.ss_size = STACK_BYTES - 320 * (number % 64);
  makecontext(&context, thread_main, 0);
  running = number;
  if (!_setjmp(in_scheduler)) setcontext(&context);
}

void resume(int number) {
  Thread& thread = threads[running = number];
  threadIdx = thread.index;
  if (!_setjmp(in_scheduler))
    _longjmp(thread.state == State::fresh ? thread.beginning : thread.paused, 1);
}

void pause_as(State state) {
  threads[running].state = state;
  if (!_setjmp(threads[running].paused)) _longjmp(in_scheduler, 1);
}

long long in_turn(long long step, long long count) {
  return current->backwards ? count - 1 - step : step;
}

// Wakes the lanes that wait with `leader`, if none that their mask names is still elsewhere.
bool open_meeting(int first, int width, const Thread& leader) {
  unsigned present = 0;
  for (int lane = 0; lane < width; ++lane) {
    const Thread& other = threads[first + lane];
    if (!(leader.mask >> lane & 1) || other.state == State::finished) continue;
    if (other.state != State::at_warp || other.mask != leader.mask || other.kind != leader.kind)
      return false;
    present |= 1u << lane;
  }
  for (int lane = 0; lane < width; ++lane) {
    if (!(present >> lane & 1)) continue;
    Thread& other = threads[first + lane];
    exchanged[first + lane] = other.brought;
    other.met = present;
    other.state = State::ready;
  }
  return true;
}

void run_warp(int first) {
  const int width = std::min(WARP, block_size - first);
  for (bool woken = true; woken;) {
    for (int step = 0; step < width; ++step) {
      const int number = first + in_turn(step, width);
      if (threads[number].state <= State::ready) resume(number);
    }
    woken = false;
    for (int number = first; number < first + width; ++number)
      if (threads[number].state == State::at_warp)
        woken |= open_meeting(first, width, threads[number]);
  }
}

// Whether the block goes on: either all threads have finished, or all stand at one barrier.
bool open_barrier() {
  const State state = threads[0].state;
  true_votes = 0;
  for (running = 0; running < block_size; ++running) {
    Thread& thread = threads[running];
    if (thread.state == State::at_warp) fail("a lane named in a warp mask never arrives");
    if (thread.state != state || (state == State::at_block && thread.line != threads[0].line))
      fail("not all threads reach the same barrier");
    true_votes += thread.brought != 0;
    thread.state = State::ready;
  }
  return state == State::at_block;
}

void run_block() {
  memset(current->static_shared, POISON, current->static_shared_end - current->static_shared);
  memset(current->dynamic_shared, POISON, current->dynamic_shared_end - current->dynamic_shared);
  for (int number = 0; number < block_size; ++number) threads[number].state = State::fresh;
  const int warps = (block_size + WARP - 1) / WARP;
  do {
    for (int step = 0; step < warps; ++step) run_warp(WARP * in_turn(step, warps));
  } while (open_barrier());
}

dim3 unravel(long long number, dim3 shape) {
  return {unsigned(number % shape.x), unsigned(number / shape.x % shape.y),
          unsigned(number / shape.x / shape.y)};
}

void run_grid() {
  gridDim = current->grid;
  blockDim = current->block;
  block_size = blockDim.x * blockDim.y * blockDim.z;
  for (; made < block_size; ++made) make_thread(made);
  for (int number = 0; number < block_size; ++number)
    threads[number].index = unravel(number, blockDim);
  const long long blocks = 1LL * gridDim.x * gridDim.y * gridDim.z;
  for (long long step = 0; step < blocks; ++step) {
    blockIdx = unravel(in_turn(step, blocks), gridDim);
    run_block();
  }
}

}  // namespace

int lane() { return running % WARP; }

Exchange meet_warp(Meeting kind, unsigned mask, Word word) {
  if (!(mask >> lane() & 1)) fail("a lane is missing from its own warp mask");
  Thread& thread = threads[running];
  thread.kind = kind;
  thread.mask = mask;
  thread.brought = word;
  pause_as(State::at_warp);
  return {thread.met, exchanged + running - lane()};
}

int meet_block(int line, bool vote) {
  threads[running].line = line;
  threads[running].brought = vote;
  pause_as(State::at_block);
  return true_votes;
}

// Returns what went wrong, or an empty string. One launch at a time: the caller holds a lock.
extern "C" const char* run_launch(Launch* launch) {
  current = launch;
  failure[0] = 0;
  struct sigaction action = {}, earlier[std::size(FAULTS)];
  action.sa_handler = on_fault;
  for (unsigned i = 0; i < std::size(FAULTS); ++i) sigaction(FAULTS[i], &action, &earlier[i]);
  if (!sigsetjmp(after_failure, 1)) run_grid();
  for (unsigned i = 0; i < std::size(FAULTS); ++i) sigaction(FAULTS[i], &earlier[i], nullptr);
  return failure;
}

}  // namespace emulator
