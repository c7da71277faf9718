// Holds an array's ids to the split of their own text, in one walk and without encoding anything.
//
// Ids are their text's encoding if every pre-token ends where a token does, and has the ids that
// HF gives it. The walk checks the first, and lists each distinct run of ids for the second.
#pragma once

#include <mutex>
#include <shared_mutex>

#include "encode/token_table.hpp"
#include "split/input.hpp"
#include "words/exclusive.hpp"

namespace tokenmill {

template <class Id>
class Walker {
 public:
  struct Found {
    std::vector<u64> document_ends;
    std::vector<Id> new_ids;    // of each pre-token that no call has listed yet, and then a gap
    std::vector<u64> new_gaps;  // their places
  };

  // No pre-token may hold one of the `matched_only` ids.
  Walker(const TokenTable& table, const std::vector<u32>& matched_only, size_t memory)
      : memory_(memory) {
    for (size_t id = 0; id < table.size(); ++id) {
      const size_t size = std::min(table[id].size(), kFitsNowhere);
      tokens_.push_back((size ? size : kFitsNowhere) << kMarkBits | kUnlisted);
    }
    for (const u32 id : matched_only) tokens_.at(id) = kFitsNowhere << kMarkBits | kUnlisted;
  }

  // `input` has the text of `ids`. Gives nothing, and lists nothing, if they do not fit its split.
  std::optional<Found> walk(const Input& input, const Frame& frame, std::span<const Id> ids) {
    if (ids.size() >= 1u << 31) throw std::length_error("a block must be under 2 GiB");
    if (!ids.empty() && greatest(input.splitter.backend(), ids) >= tokens_.size())
      return std::nullopt;
    Found found;
    Walk walk{*this, input.splitter.backend(), ids};
    Batch batch;
    Splitter::open(batch, input.passages);
    input.each_passage([&](const Passage& passage, bool opens_document) {
      if (opens_document) {
        for (const u32 id : frame.opening) walk.take(id);
      }
      input.fill(batch, passage, [&] { walk.take(batch); });
      if (batch.size) walk.take(batch);
      batch.restart(passage.token_stop);
      walk.take(passage.id);
      if (!passage.ends_document) return;
      if (input.block.row_ends) walk.take(frame.closing);
      found.document_ends.push_back(walk.next);
    });
    if (!walk.fits || walk.next != ids.size()) return std::nullopt;
    list_new(ids, walk.runs, found);
    return found;
  }

 private:
  // A token's mark says whether it has been listed as a whole pre-token.
  static constexpr u8 kUnlisted = 1, kListed = 3, kMarkBits = 2;
  static constexpr size_t kGroup = 256, kLongestKept = 1 << 12;
  static constexpr size_t kFitsNowhere = ~u32{0} >> kMarkBits;

  struct Run {
    u32 start, stop;  // in the ids
  };
  struct Nothing {};
  using Listed = WordTable<Nothing>;

  static Id greatest(Backend backend, std::span<const Id> ids) {
    return run_on(backend, [=](auto) ALWAYS_INLINED {
      Id most = 0;
      for (const Id id : ids) most = std::max(most, id);
      return most;
    });
  }

  struct Walk {
    const Walker& walker;
    Backend backend;
    std::span<const Id> ids;
    u32 next = 0;
    bool fits = true;
    // The pre-tokens, but for single tokens that are known to be listed.
    std::vector<Run> runs = {};
    // By byte of the batch's text: a token's mark at its last byte, and 1 at a pre-token's.
    std::vector<u8> token_ends = {}, word_ends = {};

    void take(u32 id) {
      if (id != kNoId) fits = fits && next < ids.size() && ids[next++] == id;
    }

    void take(Batch& batch) {
      fits = fits && take_pre_tokens(batch);
      batch.restart(batch.end());
    }

    bool take_pre_tokens(const Batch& batch) {
      const size_t size = batch.end() - batch.bounds[0];
      if (size >= kFitsNowhere) throw std::length_error("a batch must be under 1 GiB");
      token_ends.assign(size + 64, 0), word_ends.assign(size + 64, 0);
      u8* const word_end = word_ends.data();
      const size_t before = size_t{batch.bounds[0]} + 1;
#pragma GCC unroll 8
      for (const u32 bound : std::span(batch.bounds + 1, batch.size)) word_end[bound - before] = 1;
      return mark_tokens(size) &&
             run_on(backend, [&]<class Cpu>(Cpu) ALWAYS_INLINED { return take_marked<Cpu>(size); });
    }

    // Fills `token_ends` for the next tokens. False unless they come to exactly so many bytes.
    bool mark_tokens(size_t size) {
      u8* const token_end = token_ends.data();
      const u32* const tokens = walker.tokens_.data();
      size_t last = -1;
#pragma GCC unroll 8
      for (const Id id : ids.subspan(next)) {
        const u32 token = __atomic_load_n(&tokens[id], __ATOMIC_RELAXED);
        if ((last += token >> kMarkBits) >= size) break;
        token_end[last] = token & kListed;
      }
      return token_end[size - 1];
    }

    // Goes through both kinds of end as masks, 64 bytes at a time.
    template <class Cpu>
    ALWAYS_INLINE bool take_marked(size_t size) {
      u32 start = next, passed = next;  // in the ids: the open pre-token, and the next token
      for (size_t at = 0; at < size; at += 64) {
        const u64 tokens = ~Cpu::template between<0, 0>(&token_ends[at]);
        const u64 listed = Cpu::template between<kListed, kListed>(&token_ends[at]);
        const u64 words = Cpu::template between<1, 1>(&word_ends[at]);
        if (words & ~tokens) return false;
        const auto id_after = [&](u64 ends) ALWAYS_INLINED {
          return ends ? passed + std::popcount(tokens << std::countl_zero(ends)) : start;
        };
        // From each pre-token's start, the carry of an addition walks to its first token's end.
        const u64 firsts = ((words << 1 | (start == passed)) + ~tokens) & tokens;
        for (u64 wanted = words & ~(firsts & listed); wanted; wanted &= wanted - 1) {
          runs.push_back({id_after(words & (lowest(wanted) - 1)), id_after(lowest(wanted))});
        }
        start = id_after(words);
        passed += std::popcount(tokens);
      }
      next = passed;
      return true;
    }
  };

  void list_new(std::span<const Id> ids, std::span<const Run> runs, Found& found) {
    const Bytes bytes{reinterpret_cast<const u8*>(ids.data()), ids.size_bytes()};
    const auto bytes_of = [&](Run run) {
      return bytes.subspan(run.start * sizeof(Id), (run.stop - run.start) * sizeof(Id));
    };
    std::shared_lock lock(growth_);
    for (size_t first = 0; first < runs.size(); first += kGroup) {
      if (!listed_.has_room(kGroup, kLongestKept)) make_room(lock);
      const auto group = runs.subspan(first, std::min(kGroup, runs.size() - first));
      typename Listed::Probe probes[kGroup], *probe = probes;
      for (const Run run : group) {
        *probe++ = listed_.probe(listed_.key_of(bytes_of(run), bytes.data() + bytes.size()));
      }
      listed_.follow({probes, probe});
      probe = probes;
      for (const Run run : group) {
        const Bytes word = bytes_of(run);
        if (listed_.find(*probe++, word)) [[likely]]
          continue;
        if (word.size() <= kLongestKept) listed_.insert(probe[-1], word, {});
        if (run.stop == run.start + 1) {
          __atomic_fetch_or(&tokens_[ids[run.start]], kListed, __ATOMIC_RELAXED);
        }
        found.new_ids.insert(found.new_ids.end(), ids.begin() + run.start, ids.begin() + run.stop);
        found.new_gaps.push_back(found.new_ids.size());
        found.new_ids.emplace_back();
      }
    }
  }

  // A table that cannot grow starts afresh, and its pre-tokens are then listed a second time.
  void make_room(std::shared_lock<std::shared_mutex>& shared) {
    shared.unlock();
    {
      const Exclusive alone(growth_);
      if (!listed_.reserve(kGroup, kLongestKept, memory_)) listed_.clear();
    }
    shared.lock();
  }

  const size_t memory_;
  std::vector<u32> tokens_;  // by id: the size and, in the low bits, the mark; one load gives both
  Listed listed_;
  std::shared_mutex growth_;
};

}  // namespace tokenmill
