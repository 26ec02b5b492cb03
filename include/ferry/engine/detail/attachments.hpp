#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// State that the layers above keep in an engine, which cannot name their types: one object of each, made on first use.
class attachments {
 public:
  template <class T>
  T& attached() {
    // Libraries with hidden symbols each get a key, and so an object, of their own; their kernels differ too.
    static constinit char key = 0;
    const std::scoped_lock lock{mutex_};
    for (const auto& [known, object] : objects_) {
      if (known == &key) return *static_cast<T*>(object.get());
    }
    return *static_cast<T*>(objects_.emplace_back(&key, std::make_shared<T>()).second.get());
  }

 private:
  std::mutex mutex_;
  std::vector<std::pair<const void*, std::shared_ptr<void>>> objects_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
