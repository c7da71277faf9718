// Holds a shared table alone, while it grows. The time is added up for the benchmark's simulation
// of many cores, since no other thread can work meanwhile.
#pragma once

#include <atomic>
#include <ctime>
#include <mutex>
#include <shared_mutex>

#include "base.hpp"

namespace tokenmill {

class Exclusive {
 public:
  static inline std::atomic<u64> total_nanoseconds = 0;

  explicit Exclusive(std::shared_mutex& mutex) : lock_(mutex) {}
  ~Exclusive() { total_nanoseconds += thread_nanoseconds() - began_; }

 private:
  static u64 thread_nanoseconds() {
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * u64{1'000'000'000} + now.tv_nsec;
  }

  const std::unique_lock<std::shared_mutex> lock_;
  const u64 began_ = thread_nanoseconds();
};

}  // namespace tokenmill
