#pragma once

// Who comes after whom, as vector clocks. An actor is a host thread or one operation of a stream. Its accesses are
// grouped in segments, each of which ends when the actor tells another how far it has got.
//
// A clock has one entry for each chain of segments in which every one follows the last. A new segment extends any chain
// whose end it follows, so clocks are about as long as the program is parallel, however many streams it creates.

#include <algorithm>
#include <unordered_map>

#include "../node/machine.hpp"

namespace ferry::sim::detail {

class vector_clock {
 public:
  std::uint64_t operator[](std::size_t chain) const { return chain < times_.size() ? times_[chain] : 0; }

  void set(std::size_t chain, std::uint64_t time) {
    times_.resize(std::max(times_.size(), chain + 1));
    times_[chain] = time;
  }

  /// Returns whether `other` knew more.
  bool join(const vector_clock& other) {
    bool learnt = false;
    for (std::size_t chain = other.times_.size(); chain-- > 0;) {
      if (other.times_[chain] <= (*this)[chain]) continue;
      set(chain, other.times_[chain]);
      learnt = true;
    }
    return learnt;
  }

  [[nodiscard]] bool includes(const vector_clock& other) const {
    for (std::size_t chain = 0; chain < other.times_.size(); ++chain) {
      if (other.times_[chain] > (*this)[chain]) return false;
    }
    return true;
  }

 private:
  std::vector<std::uint64_t> times_;
};

/// Return addresses, the innermost first. Equal ones are one object, which is never freed.
using call_stack = std::vector<void*>;

struct origin {
  std::string_view call;
  const void* kernel;
  const call_stack* stack;
};

/// An actor, as a report names it.
struct identity {
  std::shared_ptr<const origin> source;  ///< Null for a host thread
  work_kind kind = work_kind::bookkeeping;
  std::string name;         ///< Of the stream or the thread
  std::uint64_t order = 0;  ///< Of the submission, or the start of a thread's segment, among all in the process
  bool is_leg = false;      ///< It stands for what one of ferry's legs does to pageable memory
  bool is_unheld = false;   ///< A leg that was queued behind nothing by which the program could hold it back
};

struct segment {
  identity by;
  std::size_t chain;
  vector_clock clock;  ///< At its start

  [[nodiscard]] bool precedes(const vector_clock& later) const { return later[chain] >= clock[chain]; }
};

/// All that one instruction does in one segment.
struct access {
  std::shared_ptr<const segment> in;
  access_kind kind;
  const call_stack* stack;  ///< Null for a copy or a memset
};

using access_ptr = std::shared_ptr<const access>;

/// The number of a set of accesses that a byte remembers.
using state_id = std::uint32_t;

/// An access of a segment that is still open, with what it has made of each state that it has met.
struct access_site {
  struct outcome {
    state_id state;
    bool races;
  };

  access_ptr what;
  std::unordered_map<state_id, outcome> outcomes;
  const std::pair<const state_id, outcome>* latest = nullptr;
};

struct race {
  access_ptr earlier, later;  ///< As they ran
  std::uint64_t allocation_id;
  std::string allocation;
  const call_stack* allocated_by;  ///< Null for pageable memory
  std::size_t first_byte, last_byte;
};

struct actor {
  identity self;
  vector_clock clock;
  std::shared_ptr<const segment> open;
  std::unordered_map<std::uintptr_t, access_site> sites;  ///< By instruction and kind

  std::vector<race> races;  ///< Not yet reported

  bool has_fenced = false;
  vector_clock at_fence;         ///< What a thread's relaxed stores pass on
  vector_clock until_fence;      ///< What its relaxed loads have brought
  const void* polled = nullptr;  ///< A volatile flag that it was about to read

  [[nodiscard]] bool is_kernel() const { return self.kind == work_kind::kernel; }
};

class shadow;

struct history {
  actor own;
  std::vector<history_ptr> after;               ///< Until it begins
  std::vector<std::weak_ptr<shadow>> pageable;  ///< What is watched for its sake, until it ends
  bool is_hold = false;                         ///< A wait for a value or a host function, and not one that paces a leg
};

class chain_table {
 public:
  /// Starts a segment for an actor whose clock is `clock`, and advances that.
  std::size_t extend(vector_clock& clock) {
    std::size_t chain = 0;
    while (chain < in_use_.size() && (in_use_[chain] || clock[chain] != ends_[chain])) ++chain;
    in_use_.resize(std::max(in_use_.size(), chain + 1));
    in_use_[chain] = true;
    ends_.set(chain, ends_[chain] + 1);
    clock.set(chain, ends_[chain]);
    return chain;
  }

  void finish(std::size_t chain) { in_use_[chain] = false; }
  [[nodiscard]] const vector_clock& ends() const { return ends_; }

 private:
  vector_clock ends_;
  std::vector<bool> in_use_;
};

}  // namespace ferry::sim::detail
