// A subnormal result costs an Intel CPU a hundred cycles to make, and the next layer as many to
// read.
#pragma once

#include <cstdint>

namespace opsmith {

// While one lives, the CPU gives 0 for such results, on this thread and on those that help it.
// No Python code may run meanwhile, so it comes after the results are allocated.
class FlushToZero {
 public:
  // `cost` is that of the work, in cycles.
  explicit FlushToZero(double cost, bool is_wanted = true) {
    if (!is_wanted) return;
    callers_state_ = read();
    if (callers_state_ & kFlag) return;
    write(callers_state_ | kFlag);
    is_ours_ = true;
    // Shorter work never looks for signals, and would notice the time that this takes.
    if (cost > kNeverPaused) is_on = is_pausable_ = true;
  }
  FlushToZero(const FlushToZero&) = delete;
  FlushToZero& operator=(const FlushToZero&) = delete;
  ~FlushToZero() {
    if (is_ours_) write(callers_state_);
    if (is_pausable_) is_on = false;
  }

  // For a product, in which a subnormal operand must still count. ARM's mode would drop those too,
  // and its CPUs lose no time on them. A short product has less to gain than the switch costs.
  template <class T>
  static FlushToZero for_product(double cost) {
    return FlushToZero(cost, kSparesOperands && sizeof(T) == 4 && cost > kNeverPaused);
  }

  // Gives the caller its own mode back while a signal handler runs.
  class Pause {
   public:
    Pause() : was_on_(is_on) {
      if (was_on_) set(false);
    }
    ~Pause() {
      if (was_on_) set(true);
    }

   private:
    const bool was_on_;
  };

 private:
  static constexpr double kNeverPaused = 2000;

#if defined(__x86_64__)
  static constexpr std::uint64_t kFlag = 1 << 15;
  static constexpr bool kSparesOperands = true;
  static std::uint64_t read() { return __builtin_ia32_stmxcsr(); }
  static void write(std::uint32_t state) { asm volatile("ldmxcsr %0" : : "m"(state) : "memory"); }
#elif defined(__aarch64__)
  static constexpr std::uint64_t kFlag = 1 << 24;
  static constexpr bool kSparesOperands = false;
  static std::uint64_t read() {
    std::uint64_t state;
    asm volatile("mrs %0, fpcr" : "=r"(state));
    return state;
  }
  static void write(std::uint64_t state) { asm volatile("msr fpcr, %0" : : "r"(state) : "memory"); }
#else
  static constexpr std::uint64_t kFlag = 0;
  static constexpr bool kSparesOperands = false;
  static std::uint64_t read() { return 0; }
  static void write(std::uint64_t) {}
#endif

  static void set(bool on) {
    write(on ? read() | kFlag : read() & ~kFlag);
    is_on = on;
  }

  static inline thread_local bool is_on = false;
  std::uint64_t callers_state_ = 0;
  bool is_ours_ = false, is_pausable_ = false;
};

}  // namespace opsmith
