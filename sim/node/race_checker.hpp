#pragma once

// What the runtime tells the race checker. The checker is in races/, and is linked only with CHECK_RACES; any other
// program gets this base, which does nothing.

#include <ferry/runtime/detail/simulator_seam.hpp>

#include <span>

#include "model.hpp"

namespace ferry::sim::detail {

enum class access_kind : unsigned char { read, write, atomic_read, atomic_write };

class race_checker {
 public:
  /// The call that this thread is in, which launches `kernel` unless that is null.
  virtual std::shared_ptr<const origin> origin_of_call(const void* /*kernel*/) { return nullptr; }

  /// For an operation that follows what this thread has done, what is in `s` already, and `after`.
  virtual history_ptr queued(const work& /*task*/, const stream& /*s*/, std::span<const marker> /*after*/) {
    return nullptr;
  }
  /// Until `end`, this thread acts for the operation.
  virtual void begin(const operation& /*op*/) {}
  virtual void end(const operation& /*op*/) {}
  /// Both of two finished histories, either of which may be null.
  virtual history_ptr joined(const history_ptr& /*a*/, const history_ptr& /*b*/) { return nullptr; }

  /// What this thread does from now on follows the operation, which has finished.
  virtual void observe(const history_ptr& /*finished*/) {}
  virtual void observe_everything() {}

  /// Whoever awaits the flag later follows this thread, or the copy that wrote it last.
  virtual void raise_flag(const void* /*flag*/) {}
  virtual void await_flag(const void* /*flag*/) {}

  /// Checks accesses to `memory` through the addresses from `start`, until `forget`.
  virtual void watch(const allocation& /*memory*/, const void* /*start*/) {}
  virtual void forget(const void* /*start*/) {}
  virtual void touch(const void* /*start*/, std::size_t /*size*/, access_kind /*kind*/) {}
  /// A stream allocates or frees it, which counts as writing all of it.
  virtual void replace(const allocation& /*memory*/) {}

  /// This thread begins to queue one of ferry's legs, or with null has done so.
  virtual void observe_leg(const ferry::detail::observed_leg* /*leg*/) {}

 protected:
  ~race_checker() = default;
};

struct no_checker final : race_checker {};
inline constinit no_checker unchecked_run;

/// Set before the program's own constructors run.
inline constinit race_checker* checker = &unchecked_run;

inline bool checks_races() { return checker != &unchecked_run; }

}  // namespace ferry::sim::detail
