#pragma once

#include <ferry/runtime/detail/failures/watch.hpp>
#include <ferry/runtime/detail/opaque.hpp>

#include <exception>
#include <list>
#include <optional>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// A function that is to be called once a stream has reached its present end, or an owner that is then destroyed.
class callback {
 public:
  using invoker = void (*)(void* function, cudaError_t, const std::exception_ptr&);
  using clock = std::chrono::steady_clock;

  /// Unless it `hears`, the function drops a failure.
  callback(const bound_stream& stream, opaque<> function, invoker call, bool hears)
      : held_{std::move(function)}, call_{call}, hears_{hears} {
    transfers_.emplace().claim(stream);
    if (stream.absent()) return;
    if (hears) transfers_->add_graphs_of(stream.gpu);
    owner_ = owning_context::of(stream);
    stream_id_ = stream.stream_id();
    point_.emplace(stream).record(stream, false);
    recorded_ = clock::now();
  }

  /// The owner is destroyed in `where`, unless that is empty or has ended.
  callback(opaque<> owner, const owning_context& where) : held_{std::move(owner)}, owner_{where} {}

  [[nodiscard]] unsigned long long stream_id() const { return stream_id_; }
  [[nodiscard]] clock::time_point made() const { return made_; }

  /// For one of the same stream. Of two that threads have made at once, either may be first.
  [[nodiscard]] bool follows(const callback& other) const { return made_ > other.recorded_; }

  bool is_due() {
    try {
      if (!point_ || (!owner_.has_ended() && point_->reached())) return true;
    } catch (const cuda_error& error) {
      status_ = error.status();
      cause_ = std::current_exception();
    }
    ended_ = owner_.has_ended();
    return ended_ || status_ != cudaSuccess;
  }

  /// With no context, a CUDA call of the program's would create one on GPU 0. In the default mode it would spoil a
  /// capture.
  void call() noexcept {
    find_cause();
    transfers_.reset();
    const auto run = [&, this]() noexcept {
      if (call_ != nullptr) call_(held_.get(), status_, cause_);
      held_ = {};
    };
    bool has_context = false;
    clean_up_quietly([&, this] { has_context = owner_.handle != nullptr && !owner_.has_ended(); });
    if (!has_context || !clean_up_in(owner_, run)) run();
  }

  std::list<callback>::iterator position;  // of an owner in its queue, for the driver to make it due by

 private:
  void find_cause() try {
    if (ended_ && !is_fatal(status_)) {
      // A reset lets the work that is queued finish, unless a fault has stopped it.
      status_ = static_cast<cudaError_t>(process::fault.load());
      cause_ = nullptr;
      if (status_ != cudaSuccess) throw cuda_error{status_, text("ferry: ", owner_.gpu, " was reset after a fault")};
    }
    if (!transfers_ || status_ != cudaSuccess) return;
    if (const std::optional<failure> first = transfers_->take_failure(hears_)) {
      status_ = first->status;
      first->raise();
    }
  } catch (...) {
    cause_ = std::current_exception();
  }

  opaque<> held_;
  invoker call_ = nullptr;
  bool hears_ = false;
  clock::time_point made_ = clock::now();
  clock::time_point recorded_;
  std::optional<watch> transfers_;
  owning_context owner_;
  unsigned long long stream_id_ = 0;
  std::optional<marker> point_;
  bool ended_ = false;
  cudaError_t status_ = cudaSuccess;
  std::exception_ptr cause_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
