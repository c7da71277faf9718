// Memory for lists of positions. Most are short and come and go with every merge, which malloc is
// slow at, so those are cut from large pieces and reused by size.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "base.hpp"

namespace tokenmill {

class ListPool {
 public:
  u32* take(u32 size) {
    if (size > kLongest) return new u32[size];
    u32*& spare = spare_[grains(size)];
    if (spare) return std::exchange(spare, load<u32*>(reinterpret_cast<u8*>(spare)));
    if (used_ + grains(size) * kGrain > kPiece) pieces_.emplace_back(new u32[kPiece]), used_ = 0;
    return &pieces_.back()[std::exchange(used_, used_ + grains(size) * kGrain)];
  }

  void give_back(u32* list, u32 size) {
    if (size > kLongest) return delete[] list;
    std::memcpy(list, &spare_[grains(size)], sizeof(u32*));
    spare_[grains(size)] = list;
  }

 private:
  static constexpr size_t kGrain = 4, kLongest = 128, kPiece = 1 << 14;  // in positions

  static size_t grains(u32 size) { return std::max<size_t>((size + kGrain - 1) / kGrain, 1); }

  std::array<u32*, kLongest / kGrain + 1> spare_{};  // by grains; each list points to the next
  std::vector<std::unique_ptr<u32[]>> pieces_;
  size_t used_ = kPiece;  // of the last piece
};

}  // namespace tokenmill
