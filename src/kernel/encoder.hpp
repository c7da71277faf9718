// Turns text into ids. All threads share one Encoder, and so one cache of the words met so far.
#pragma once

#include <memory>
#include <mutex>
#include <shared_mutex>

#include "merger.hpp"
#include "recent.hpp"
#include "splitter.hpp"
#include "word_list.hpp"
#include "word_table.hpp"

namespace tokenmill {

// The words that one call had to merge, and their ids. Unless it has learned from a trainer, every
// id that an Encoder gives for a word is in some call's Novelties, so checking those checks them
// all.
template <class Id>
struct Novelties {
  std::vector<Bytes> words;
  std::vector<Id> ids;
};

template <class Id>
class Encoder {
 public:
  struct Output {
    Id* ids;  // with room for `capacity(block)`
    size_t size = 0;
    std::vector<u64> document_ends = {};
    Novelties<Id>* novelties = nullptr;
  };

  Encoder(Splitter splitter, Merger merger, u32 end_of_text, size_t cache_bytes)
      : splitter_(std::move(splitter)),
        merger_(std::move(merger)),
        end_of_text_(end_of_text),
        cache_bytes_(cache_bytes) {}

  static size_t capacity(const Block& block) {
    return block.text.size() + (block.row_ends ? block.row_ends->size() : 0) + kInline + 1;
  }

  void encode(const Block& block, Output& output) {
    std::shared_lock lock(growth_);
    auto workspace = borrow_workspace();
    splitter_.each_passage(block, [&](u32 start, u32 stop, const Special* special) {
      splitter_.each_batch(block, start, stop, [&](const Batch& batch) {
        if (!cache_.has_room(kSpareWords, kSpareArena)) make_room(lock);
        encode_batch(batch, output, *workspace);
      });
      if (!special && !block.row_ends) return;
      output.ids[output.size++] = special ? special->id : end_of_text_;
      if (!special || special->ends_document) output.document_ends.push_back(output.size);
    });
    const std::lock_guard alone(lending_);
    idle_.push_back(std::move(workspace));
  }

  // Fills the cache from `Trainer::merged_words`, if they all fit.
  void learn(Bytes list, std::span<const u32> tokens) {
    const std::unique_lock alone(growth_);
    size_t words = 0, arena_bytes = 0, total = 0;
    word_list::each(list, [&](Bytes word, u64 size) {
      if (size > word.size() || (total += size) > tokens.size())
        throw std::out_of_range("a word's tokens");
      ++words;
      arena_bytes += (word.size() > Key::kInline) * (word.size() + sizeof(u32)) +
                     (size > kInline) * size * sizeof(Id);
    });
    if (!cache_.reserve(words + kSpareWords, arena_bytes + kSpareArena, cache_bytes_)) return;

    struct Entry {
      Bytes word;
      size_t size;
      typename Cache::Probe probe;
    };
    std::vector<Entry> probed;
    std::vector<Id> ids;
    auto token = tokens.begin();
    const auto store = [&] {
      for (const auto& [word, size, probe] : probed) {
        ids.clear();
        while (ids.size() < size) ids.push_back(merger_.id_of(*token++));
        remember(probe, word, ids);
      }
      probed.clear();
    };
    word_list::each(list, [&](Bytes word, u64 size) {
      probed.push_back({word, size, cache_.probe(cache_.key_of(word, list.data() + list.size()))});
      if (probed.size() == 32) store();
    });
    store();
  }

 private:
  // A word's ids: in place if they fit, or else in the arena, with its place and their number here.
  static constexpr size_t kInline = 16 / sizeof(Id) - 1;
  static constexpr Id kInArena = kInline + 1, kUnknown = kInline + 2;
  struct Ids {
    Id ids[kInline];
    Id size;
  };
  struct Elsewhere {
    u64 place;
    u32 size;
  } __attribute__((packed));
  using Cache = WordTable<Ids>;

  struct Workspace {
    Recent<Ids> recent;
    Merger::Scratch scratch;
  };

  static constexpr size_t kLongestCached = 1 << 12;
  static constexpr size_t kSpareWords = Batch::kCapacity, kSpareArena = 1 << 15;

  std::unique_ptr<Workspace> borrow_workspace() {
    const std::lock_guard alone(lending_);
    if (idle_.empty()) return std::make_unique<Workspace>();
    auto workspace = std::move(idle_.back());
    idle_.pop_back();
    return workspace;
  }

  // Waits until the other threads, which all see the same lack, have finished their batches.
  void make_room(std::shared_lock<std::shared_mutex>& shared) {
    shared.unlock();
    {
      const std::unique_lock alone(growth_);
      // A full cache starts afresh: frequent words are back at once, and it follows the text.
      if (!cache_.has_room(kSpareWords, kSpareArena) &&
          !cache_.reserve(kSpareWords, kSpareArena, cache_bytes_)) {
        cache_.clear();
      }
    }
    shared.lock();
  }

  void encode_batch(const Batch& batch, Output& output, Workspace& workspace) {
    Recent<Ids>& recent = workspace.recent;
    typename Recent<Ids>::Found found;
    recent.look_up(batch, found);

    const std::span missed(found.missed, found.misses);
    typename Cache::Probe probes[Batch::kCapacity], *probe = probes;
    Ids unknown{{}, kUnknown};
    for (const u32 i : missed) *probe++ = cache_.probe(cache_.key_of(batch[i], batch.readable_end));
    probe = probes;
    for (const u32 i : missed) {
      Ids* const known = cache_.find(*probe++, batch[i]);
      found.values[i] = known ? known : &unknown;
    }

    Id* out = output.ids + output.size;
#pragma GCC unroll 4
    for (size_t i = 0, size = batch.size; i < size; ++i) {
      if (const Ids& ids = *found.values[i]; ids.size <= kInline) [[likely]] {
        out += copy(ids, out);
      } else {
        out += encode_word(ids, batch, i, out, output.novelties, workspace.scratch);
      }
    }
    output.size = out - output.ids;

    // Last, since `found` points into the slots. A place in the arena is not kept: it ends when
    // the cache is cleared.
    recent.each_admitted(batch, found, [&](u32 i, Stub stub, auto& slot) {
      if (found.values[i]->size <= kInline) slot = {stub, *found.values[i]};
    });
  }

  // Copies all 16 bytes, so that the number of ids needs no branch.
  ALWAYS_INLINE static size_t copy(const Ids& found, Id* out) {
    const size_t size = found.size;
    std::memcpy(out, &found, sizeof found);
    return size;
  }

  [[gnu::noinline]] size_t encode_word(const Ids& looked_up, const Batch& batch, size_t i, Id* out,
                                       Novelties<Id>* novelties, Merger::Scratch& scratch) {
    if (looked_up.size == kInArena) {
      const auto elsewhere = load<Elsewhere>(reinterpret_cast<const u8*>(&looked_up));
      std::memcpy(out, cache_.arena(elsewhere.place), elsewhere.size * sizeof(Id));
      return elsewhere.size;
    }
    const Bytes word = batch[i];
    const auto probe = cache_.probe(cache_.key_of(word, batch.readable_end));
    if (const Ids* known = cache_.find(probe, word)) {  // it was earlier in this very batch
      return known->size == kInArena ? encode_word(*known, batch, i, out, novelties, scratch)
                                     : copy(*known, out);
    }
    const size_t size = merger_.encode(word, out, scratch);
    if (word.size() <= kLongestCached) remember(probe, word, {out, size});
    if (novelties) {
      novelties->words.push_back(word);
      novelties->ids.insert(novelties->ids.end(), out, out + size);
    }
    return size;
  }

  void remember(const typename Cache::Probe& probe, Bytes word, std::span<const Id> ids) {
    Ids value{{}, static_cast<Id>(std::min<size_t>(ids.size(), kInArena))};
    if (ids.size() <= kInline) {
      std::ranges::copy(ids, value.ids);
    } else {
      const Elsewhere elsewhere{cache_.allocate(ids.size_bytes()), static_cast<u32>(ids.size())};
      if (!elsewhere.place) return;
      std::memcpy(cache_.arena(elsewhere.place), ids.data(), ids.size_bytes());
      std::memcpy(value.ids, &elsewhere, sizeof elsewhere);
    }
    cache_.insert(probe, word, value);
  }

  const Splitter splitter_;
  const Merger merger_;
  const u32 end_of_text_;
  const size_t cache_bytes_;
  Cache cache_;
  std::shared_mutex growth_;
  std::vector<std::unique_ptr<Workspace>> idle_;
  std::mutex lending_;
};

}  // namespace tokenmill
