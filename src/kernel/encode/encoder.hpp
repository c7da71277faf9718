// Turns text into ids. All threads share one Encoder, and so one cache of the words met so far.
#pragma once

#include <pthread.h>

#include <memory>
#include <mutex>
#include <shared_mutex>

#include "encode/merger.hpp"
#include "split/input.hpp"
#include "words/exclusive.hpp"
#include "words/hot_words.hpp"
#include "words/word_table.hpp"

namespace tokenmill {

// The forks that lie between the first process and this one.
inline size_t fork_depth = (pthread_atfork(nullptr, nullptr, [] { ++fork_depth; }), 0);

template <class Id>
class Encoder {
 public:
  struct Output {
    Id* ids;  // with room for `capacity(passages, frame)`
    Frame frame = {};
    size_t size = 0;
    std::vector<u64> document_ends = {};
  };

  Encoder(Merger merger, size_t cache_bytes)
      : merger_(std::move(merger)), cache_bytes_(cache_bytes) {}

  static size_t capacity(const Passages& passages, const Frame& frame = {}) {
    return passages.text.size() + (frame.opening.size() + 1) * passages.documents + kInline + 1;
  }

  // Another thread may have held a lock, or been growing the cache, when the process forked. So a
  // child abandons all that threads share. Calls of this must not overlap with each other.
  void recover_from_fork() {
    if (shared_->made_at_depth == fork_depth) return;
    static_cast<void>(shared_.release());
    shared_ = std::make_unique<Shared>();
  }

  void encode(const Input& input, Output& output) {
    std::shared_lock lock(shared_->growth);
    auto workspace = borrow_workspace();
    Batch batch;
    Splitter::open(batch, input.passages);
    const auto flush = [&] {
      if (!cache().has_room(kSpareWords, kSpareArena)) make_room(lock);
      encode_batch(input.splitter.backend(), batch, output, *workspace);
      batch.restart(batch.end());
    };

    // Added tokens and short documents may be frequent, so neither ends a batch. A token around a
    // document stands in it as a word of no bytes.
    const auto add_token = [&](u32 id, u32 stop) {
      workspace->added.push_back({u32(batch.size), Ids{{Id(id)}, 1}});
      batch.bounds[++batch.size] = stop;
      if (batch.is_full()) flush();
    };
    input.each_passage([&](const Passage& passage, bool opens_document) {
      if (opens_document) {
        for (const u32 id : output.frame.opening) add_token(id, batch.end());
      }
      input.fill(batch, passage, flush);
      if (passage.id != kNoId) add_token(passage.id, passage.token_stop);
      if (!passage.ends_document) return;
      if (input.block.row_ends && output.frame.closing != kNoId) {
        add_token(output.frame.closing, batch.end());
      }
      workspace->document_ends.push_back(batch.size);
    });
    flush();
    workspace->many_ids = std::vector<Id>();  // it may have held a huge word
    const std::lock_guard alone(shared_->idle_mutex);
    shared_->idle.push_back(std::move(workspace));
  }

 private:
  // A word's ids. Up to kInline of them stand in `ids`. For more, `size` is kInArena or
  // kInWorkspace, which names the buffer that has them, and `ids` holds an `Elsewhere`.
  static constexpr size_t kInline = 16 / sizeof(Id) - 1;
  static constexpr Id kInArena = kInline + 1, kInWorkspace = kInline + 2;
  struct Ids {
    Id ids[kInline];
    Id size;

    // If they do not fit in place, they are appended to `many_ids`.
    static Ids of(std::span<const u32> ids, std::vector<Id>& many_ids) {
      if (ids.size() > kInline) {
        many_ids.insert(many_ids.end(), ids.begin(), ids.end());
        return elsewhere(kInWorkspace, (many_ids.size() - ids.size()) * sizeof(Id), ids.size());
      }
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
      u16& last = last_by_hash[probe.hash >> 56];
      if (last >= size || probes[last].hash != probe.hash ||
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
    std::vector<Id> many_ids;                // of the uncached words whose ids do not fit in place
    std::vector<std::pair<u32, Ids>> added;  // the batch's added tokens, by their place in it
    std::vector<u32> document_ends;          // as places in the batch
  };

  struct Shared {
    Cache cache;
    std::shared_mutex growth;
    std::vector<std::unique_ptr<Workspace>> idle;
    std::mutex idle_mutex;
    const size_t made_at_depth = fork_depth;
  };

  Cache& cache() const { return shared_->cache; }

  static constexpr size_t kLongestCached = 1 << 12;
  static constexpr size_t kSpareWords = Batch::kCapacity, kSpareArena = 1 << 15;

  std::unique_ptr<Workspace> borrow_workspace() {
    const std::lock_guard alone(shared_->idle_mutex);
    if (shared_->idle.empty()) return std::make_unique<Workspace>();
    auto workspace = std::move(shared_->idle.back());
    shared_->idle.pop_back();
    return workspace;
  }

  // Growing needs the cache alone. Other threads find it full too, and so give up their locks.
  void make_room(std::shared_lock<std::shared_mutex>& shared) {
    shared.unlock();
    {
      const Exclusive alone(shared_->growth);
      // A full cache starts afresh: frequent words are back at once, and it follows the text.
      if (!cache().has_room(kSpareWords, kSpareArena) &&
          !cache().reserve(kSpareWords, kSpareArena, cache_bytes_)) {
        cache().clear();
      }
    }
    shared.lock();
  }

  void encode_batch(Backend backend, const Batch& batch, Output& output, Workspace& workspace) {
    HotWords<Ids>& hot = workspace.hot;
    typename HotWords<Ids>::Found found;
    hot.look_up(backend, batch, found);
    if (!workspace.added.empty()) settle_added(workspace, found);
    Cache& cache = this->cache();

    const std::span missed(found.missed, found.misses);
    typename Cache::Probe probes[Batch::kCapacity], *probe = probes;
    for (const u32 i : missed) *probe++ = cache.probe(cache.key_of(batch[i], batch.readable_end));
    cache.follow({probes, probe});
    probe = probes;
    workspace.uncached.size = 0;
    for (const u32 i : missed) {
      Ids* const known = cache.find(*probe, batch[i]);
      found.values[i] = known ? known : workspace.uncached.add(batch[i], *probe);
      ++probe;
    }
    if (workspace.uncached.size) merge_uncached(workspace);

    Id* out = output.ids + output.size;
    size_t done = 0;
    for (const u32 end : workspace.document_ends) {
      out =
          write_ids({found.values + std::exchange(done, end), found.values + end}, workspace, out);
      output.document_ends.push_back(out - output.ids);
    }
    out = write_ids({found.values + done, found.values + batch.size}, workspace, out);
    output.size = out - output.ids;

    // This overwrites slots that `found` points into, so it comes last. Only ids that fit in place
    // are copied: the arena and the workspace, which hold the longer ones, may be cleared.
    hot.each_admitted(batch, found, [&](u32 i, ShortKey short_key, auto& slot) {
      if (found.values[i]->size <= kInline) slot = {short_key, *found.values[i]};
    });
    workspace.added.clear(), workspace.document_ends.clear();
  }

  ALWAYS_INLINE Id* write_ids(std::span<Ids* const> words, Workspace& workspace, Id* out) const {
#pragma GCC unroll 4
    for (const Ids* const ids : words) {
      const size_t count = ids->size;
      if (count <= kInline) [[likely]] {
        std::memcpy(out, ids, sizeof *ids);  // all 16 bytes, so that their number needs no branch
        out += count;
      } else {
        out += copy_from_elsewhere(*ids, workspace, out);
      }
    }
    return out;
  }

  // An added token has its own id, whatever the same bytes would be as a word.
  static void settle_added(Workspace& workspace, typename HotWords<Ids>::Found& found) {
    bool is_added[Batch::kCapacity] = {};
    for (auto& [i, ids] : workspace.added) found.values[i] = &ids, is_added[i] = true;
    size_t misses = 0;
    for (const u32 i : std::span(found.missed, found.misses)) {
      found.missed[misses] = i;
      misses += !is_added[i];
    }
    found.misses = misses;
  }

  [[gnu::noinline]] size_t copy_from_elsewhere(const Ids& ids, Workspace& workspace,
                                               Id* out) const {
    const auto [place, size] = load<Elsewhere>(reinterpret_cast<const u8*>(&ids));
    const void* from = cache().arena(0);
    if (ids.size == kInWorkspace) from = workspace.many_ids.data();
    std::memcpy(out, static_cast<const u8*>(from) + place, size * sizeof(Id));
    return size;
  }

  void merge_uncached(Workspace& workspace) {
    Uncached& uncached = workspace.uncached;
    std::vector<Id>& many_ids = workspace.many_ids;
    many_ids.clear();
    const std::span words(uncached.words, uncached.size);
    merger_.encode(words, workspace.mergers, [&](size_t i, std::span<const u32> ids) {
      uncached.ids[i] = Ids::of(ids, many_ids);
    });
    // All together, so that threads seldom take the cache's counters from each other.
    for (size_t i = 0; i < words.size(); ++i) {
      remember(uncached.probes[i], words[i], uncached.ids[i], many_ids);
    }
  }

  void remember(const typename Cache::Probe& probe, Bytes word, const Ids& ids,
                std::span<const Id> many_ids) {
    if (word.size() > kLongestCached) return;
    if (ids.size <= kInline) return cache().insert(probe, word, ids);
    const auto [from, size] = load<Elsewhere>(reinterpret_cast<const u8*>(&ids));
    const u64 place = cache().allocate(size * sizeof(Id));
    if (!place) return;
    std::memcpy(cache().arena(place), &many_ids[from / sizeof(Id)], size * sizeof(Id));
    cache().insert(probe, word, Ids::elsewhere(kInArena, place, size));
  }

  const Merger merger_;
  const size_t cache_bytes_;
  std::unique_ptr<Shared> shared_ = std::make_unique<Shared>();
};

}  // namespace tokenmill
