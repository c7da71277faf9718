// Turns text into ids. All threads share one Encoder, and so one cache of the words met so far.
#pragma once

#include <memory>
#include <mutex>
#include <shared_mutex>

#include "encode/merger.hpp"
#include "split/splitter.hpp"
#include "words/hot_words.hpp"
#include "words/word_list.hpp"
#include "words/word_table.hpp"

namespace tokenmill {

// The words that one call had to merge, and their ids. Unless it has learned from a trainer, every
// id that an Encoder gives for a word is in some call's NewWords, so checking those checks them
// all.
template <class Id>
struct NewWords {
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
    NewWords<Id>* new_words = nullptr;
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
    workspace->many_ids = std::vector<Id>();  // it may have held a huge word
    const std::lock_guard alone(idle_mutex_);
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
    std::vector<u32> ids;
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
  // A word's ids: in place if they fit. Otherwise `size` says where they are, and this holds their
  // place and their number.
  static constexpr size_t kInline = 16 / sizeof(Id) - 1;
  static constexpr Id kInArena = kInline + 1, kInWorkspace = kInline + 2;
  struct Ids {
    Id ids[kInline];
    Id size;

    static Ids of(std::span<const u32> ids) {
      Ids value{{}, static_cast<Id>(ids.size())};
      std::ranges::copy(ids, value.ids);
      return value;
    }
    static Ids elsewhere(Id where, u64 place, size_t size) {
      Ids value{{}, where};
      const Elsewhere found{place, static_cast<u32>(size)};
      std::memcpy(value.ids, &found, sizeof found);
      return value;
    }
  };
  struct Elsewhere {
    u64 place;
    u32 size;
  } __attribute__((packed));
  using Cache = WordTable<Ids>;

  // The words of one batch that the cache lacks, each once.
  struct Uncached {
    size_t size = 0;
    Bytes words[Batch::kCapacity];
    typename Cache::Probe probes[Batch::kCapacity];
    Ids ids[Batch::kCapacity];
    u16 last_by_hash[256] = {};

    Ids* add(Bytes word, const typename Cache::Probe& probe) {
      u16& last = last_by_hash[reinterpret_cast<size_t>(probe.home) / sizeof *probe.home % 256];
      if (last >= size || probes[last].home != probe.home ||
          !std::ranges::equal(words[last], word)) {
        last = size++;
        words[last] = word, probes[last] = probe;
      }
      return &ids[last];
    }
  };

  struct Workspace {
    HotWords<Ids> hot;
    Uncached uncached;
    Merger::WordMergers mergers;
    std::vector<Id> many_ids;  // of the uncached words whose ids do not fit in place
  };

  static constexpr size_t kLongestCached = 1 << 12;
  static constexpr size_t kSpareWords = Batch::kCapacity, kSpareArena = 1 << 15;

  std::unique_ptr<Workspace> borrow_workspace() {
    const std::lock_guard alone(idle_mutex_);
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
    HotWords<Ids>& hot = workspace.hot;
    typename HotWords<Ids>::Found found;
    hot.look_up(batch, found);

    const std::span missed(found.missed, found.misses);
    typename Cache::Probe probes[Batch::kCapacity], *probe = probes;
    for (const u32 i : missed) *probe++ = cache_.probe(cache_.key_of(batch[i], batch.readable_end));
    probe = probes;
    workspace.uncached.size = 0;
    for (const u32 i : missed) {
      Ids* const known = cache_.find(*probe, batch[i]);
      found.values[i] = known ? known : workspace.uncached.add(batch[i], *probe);
      ++probe;
    }
    if (workspace.uncached.size) merge_uncached(workspace, output.new_words);

    Id* out = output.ids + output.size;
#pragma GCC unroll 4
    for (size_t i = 0, size = batch.size; i < size; ++i) {
      const Ids& ids = *found.values[i];
      const size_t count = ids.size;
      if (count <= kInline) [[likely]] {
        std::memcpy(out, &ids, sizeof ids);  // all 16 bytes, so that their number needs no branch
        out += count;
      } else {
        out += copy_from_elsewhere(ids, workspace, out);
      }
    }
    output.size = out - output.ids;

    // This overwrites slots that `found` points into, so it comes last. Only ids that fit in place
    // are copied: the arena and the workspace, which hold the longer ones, may be cleared.
    hot.each_admitted(batch, found, [&](u32 i, ShortKey short_key, auto& slot) {
      if (found.values[i]->size <= kInline) slot = {short_key, *found.values[i]};
    });
  }

  [[gnu::noinline]] size_t copy_from_elsewhere(const Ids& ids, Workspace& workspace,
                                               Id* out) const {
    const auto [place, size] = load<Elsewhere>(reinterpret_cast<const u8*>(&ids));
    const void* from = cache_.arena(0);
    if (ids.size == kInWorkspace) from = workspace.many_ids.data();
    std::memcpy(out, static_cast<const u8*>(from) + place, size * sizeof(Id));
    return size;
  }

  void merge_uncached(Workspace& workspace, NewWords<Id>* new_words) {
    Uncached& uncached = workspace.uncached;
    std::vector<Id>& many_ids = workspace.many_ids;
    many_ids.clear();
    const std::span words(uncached.words, uncached.size);
    merger_.encode(words, workspace.mergers, [&](size_t i, std::span<const u32> ids) {
      if (ids.size() <= kInline) {
        uncached.ids[i] = Ids::of(ids);
      } else {
        uncached.ids[i] = Ids::elsewhere(kInWorkspace, many_ids.size() * sizeof(Id), ids.size());
        many_ids.insert(many_ids.end(), ids.begin(), ids.end());
      }
      remember(uncached.probes[i], words[i], ids);
      if (new_words) {
        new_words->words.push_back(words[i]);
        new_words->ids.insert(new_words->ids.end(), ids.begin(), ids.end());
      }
    });
  }

  void remember(const typename Cache::Probe& probe, Bytes word, std::span<const u32> ids) {
    if (word.size() > kLongestCached) return;
    if (ids.size() <= kInline) return cache_.insert(probe, word, Ids::of(ids));
    const u64 place = cache_.allocate(ids.size() * sizeof(Id));
    if (!place) return;
    u8* out = cache_.arena(place);
    for (const Id id : ids) std::memcpy(std::exchange(out, out + sizeof id), &id, sizeof id);
    cache_.insert(probe, word, Ids::elsewhere(kInArena, place, ids.size()));
  }

  const Splitter splitter_;
  const Merger merger_;
  const u32 end_of_text_;
  const size_t cache_bytes_;
  Cache cache_;
  std::shared_mutex growth_;
  std::vector<std::unique_ptr<Workspace>> idle_;
  std::mutex idle_mutex_;
};

}  // namespace tokenmill
