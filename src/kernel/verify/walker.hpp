// Holds an array's ids to the split of their own text, in one walk and without encoding anything.
//
// Ids are their text's encoding if every pre-token ends where a token does, and has the ids that
// the judge gives it. The walk checks the first, and lists each distinct run of ids for the second.
#pragma once

#include <mutex>
#include <shared_mutex>

#include "encode/token_table.hpp"
#include "split/input.hpp"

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
      sizes_.push_back(table[id].empty() ? kFitsNowhere : table[id].size());
    }
    for (const u32 id : matched_only) sizes_.at(id) = kFitsNowhere;
    for (const size_t size : sizes_) tokens_.push_back(std::min<size_t>(size, kLarge) << 1);
  }

  // `input` has the text of `ids`. Gives nothing, and lists nothing, if they do not fit its split.
  std::optional<Found> walk(const Input& input, u32 opening, u32 closing, std::span<const Id> ids) {
    if (ids.size() >= 1u << 31) throw std::length_error("a block must be under 2 GiB");
    Found found;
    Walk walk{ids, tokens_, sizes_.data()};
    Batch batch;
    Splitter::open(batch, input.passages);
    input.each_passage([&](const Passage& passage, bool opens_document) {
      if (opens_document) walk.take(opening);
      input.fill(batch, passage, [&] { walk.take(batch); });
      if (batch.size) walk.take(batch);
      batch.restart(passage.token_stop);
      walk.take(passage.id);
      if (!passage.ends_document) return;
      if (input.block.row_ends) walk.take(closing);
      found.document_ends.push_back(walk.next);
    });
    if (!walk.fits || walk.next != ids.size()) return std::nullopt;
    list_new(ids, std::span(walk.runs).first(walk.run_count), found);
    return found;
  }

 private:
  // A token's entry is one byte, so that they all fit the nearest cache: this bit, and its size.
  static constexpr u8 kListedAlone = 1, kLarge = 127;
  static constexpr size_t kGroup = 64, kLongestKept = 1 << 12, kFitsNowhere = ~u32{0};

  struct Run {
    u32 start, stop;  // in the ids
  };
  struct Nothing {};
  using Listed = WordTable<Nothing>;

  struct Walk {
    std::span<const Id> ids;
    std::span<const u8> tokens;
    const size_t* sizes;
    u32 next = 0;
    bool fits = true;
    // The pre-tokens, but for single tokens that are known to be listed.
    std::vector<Run> runs = {};
    size_t run_count = 0;
    // By byte of the batch's text, if a token ends there: the next id's place, and kListedAlone.
    std::vector<u32> ends = {};

    void take(u32 id) {
      if (id != kNoId) fits = fits && next < ids.size() && ids[next++] == id;
    }

    void take(Batch& batch) {
      fits = fits && take_pre_tokens(batch);
      batch.restart(batch.end());
    }

    bool take_pre_tokens(const Batch& batch) {
      const u32 first = batch.bounds[0];
      if (!mark_ends(batch.end() - first)) return false;
      if (runs.size() <= run_count + batch.size) runs.resize(2 * (run_count + batch.size));

      // How many tokens a pre-token has cannot be predicted, so nothing branches on it.
      const u32* const end_at = ends.data();
      Run* run = &runs[run_count];
      u32 start = next;
      bool is_inside_token = false;
#pragma GCC unroll 4
      for (const u32 bound : std::span(batch.bounds + 1, batch.size)) {
        const u32 end = end_at[bound - first], stop = end >> 1;
        is_inside_token |= stop <= start;  // the entry is blank, or from an earlier batch
        *run = {start, stop};
        run += end != ((start + 1) << 1 | kListedAlone);
        start = stop;
      }
      next = start, run_count = run - runs.data();
      return !is_inside_token;
    }

    // Fills `ends` for the next tokens. False unless they come to exactly so many bytes.
    bool mark_ends(size_t size) {
      if (ends.size() <= size) ends.resize(size + 1);
      u32* const end_at = ends.data();
      const std::span<const Id> ids = this->ids;
      const std::span<const u8> tokens = this->tokens;
      for (size_t at = next, place = 0; at < ids.size() && ids[at] < tokens.size();) {
        const u32 token = __atomic_load_n(&tokens[ids[at++]], __ATOMIC_RELAXED);
        place += token >> 1;
        if (token >> 1 == kLarge) [[unlikely]]
          place += sizes[ids[at - 1]] - kLarge;
        const u32 end = at << 1 | (token & kListedAlone);
        if (place >= size) return end_at[size] = end, place == size;
        end_at[place] = end;
      }
      return false;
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
      probe = probes;
      for (const Run run : group) {
        const Bytes word = bytes_of(run);
        if (listed_.find(*probe++, word)) [[likely]]
          continue;
        if (word.size() <= kLongestKept) listed_.insert(probe[-1], word, {});
        if (run.stop == run.start + 1) {
          __atomic_or_fetch(&tokens_[ids[run.start]], kListedAlone, __ATOMIC_RELAXED);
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
      const std::unique_lock alone(growth_);
      if (!listed_.reserve(kGroup, kLongestKept, memory_)) listed_.clear();
    }
    shared.lock();
  }

  const size_t memory_;
  std::vector<u8> tokens_;  // by id
  std::vector<size_t> sizes_;
  Listed listed_;
  std::shared_mutex growth_;
};

}  // namespace tokenmill
