// Threads that share out a step of a few microseconds, which is too short to wake one for.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <system_error>
#include <thread>
#include <vector>

#include "base.hpp"

namespace tokenmill {

// Helpers watch for work for a moment, and then sleep. The caller takes every part that no helper
// has begun, so on a busy machine a step costs little more than it would alone.
class Team {
 public:
  explicit Team(size_t threads) {
    try {
      for (size_t i = 1; i < threads; ++i) helpers_.emplace_back([this] { help(); });
    } catch (const std::system_error&) {  // fewer helpers do the same work
    }
  }

  ~Team() {
    offer(kStop);
    for (std::thread& helper : helpers_) helper.join();
  }

  // Calls work(part) for each part. It must not throw.
  template <class Work>
  void run(int parts, Work&& work) {
    if (parts == 1) return work(0);
    work_ = std::ref(work);
    unfinished_ = parts - 1;
    offer(parts - 1);
    work(0);
    while (take_part()) {
    }
    while (unfinished_) std::this_thread::yield();
  }

 private:
  static constexpr int kStop = -1;
  static constexpr std::chrono::microseconds kWatch{300};

  void offer(int parts) {
    offered_ = parts;
    offered_.notify_all();
  }

  bool take_part() {
    int part = offered_;
    while (part > 0 && !offered_.compare_exchange_weak(part, part - 1)) {
    }
    if (part <= 0) return false;
    work_(part);
    --unfinished_;
    return true;
  }

  void help() {
    using Clock = std::chrono::steady_clock;
    for (auto bedtime = Clock::now(); offered_ != kStop;) {
      if (take_part()) {
        bedtime = Clock::now() + kWatch;
      } else if (Clock::now() > bedtime) {
        offered_.wait(0);
        bedtime = Clock::now() + kWatch;
      } else {
        std::this_thread::yield();  // better here than to lose the core in the middle of a part
      }
    }
  }

  std::function<void(int)> work_;
  alignas(64) std::atomic<int> offered_ = 0, unfinished_ = 0;
  alignas(64) std::vector<std::thread> helpers_;
};

}  // namespace tokenmill
