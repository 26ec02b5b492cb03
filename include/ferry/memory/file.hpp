#pragma once

#include <ferry/memory/cache_policy.hpp>
#include <ferry/memory/io_error.hpp>
#include <ferry/memory/range.hpp>

#include <memory>
#include <string>

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {
class open_file;
}  // namespace detail

/// How a `file` is opened.
enum class file_mode {
  read,     ///< An existing file, which is only read.
  update,   ///< An existing file, which is read and written in place.
  replace,  ///< A new, empty file, which takes the path's place at `commit`. Until then the old one stays whole.
};

/// Consecutive elements of a file, as either end of a transfer. It is a cheap view. A transfer refuses one whose
/// `file` has been destroyed.
template <class T>
class file_range {
 public:
  using value_type = std::remove_cv_t<T>;  ///< The type of the elements.

  file_range() = default;

  /// An address that only ferry can follow, for a `piece` or an mdspan. It is valid for as long as the `file`.
  [[nodiscard]] T* data() const noexcept { return reinterpret_cast<T*>(address_); }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }                    ///< In elements.
  [[nodiscard]] std::size_t size_bytes() const noexcept { return size_ * sizeof(T); }  ///< In bytes.
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }                     ///< Whether it has no element.

  /// `count` elements from the `offset`th on, or all the rest. Throws `std::invalid_argument` if they are not there.
  [[nodiscard]] file_range subspan(std::size_t offset, std::size_t count = std::dynamic_extent) const {
    count = detail::checked_count(size_, offset, count);
    return {address_ + offset * sizeof(T), count};
  }

 private:
  friend class file;

  file_range(std::uintptr_t address, std::size_t size) : address_{address}, size_{size} {}

  std::uintptr_t address_ = 0;
  std::size_t size_ = 0;
};

/// A file as a place for data. Move-only; any number of threads may share one. Opening it calls no CUDA function.
///
/// A transfer that fails goes on, and delivers 0xff for each byte that it could not read. A blocking call then throws
/// `io_error`. For an async one, the first wait for it does: `sync` or `commit` of either file, or a wait through ferry
/// for its stream or an event. The thread that queued it is told in any case.
///
/// A transfer's writes through the page cache go in its own order, as an S3 mount needs; the parts of a collective or a
/// pipeline are written in no order. Each row of an mdspan, and each piece of a batch, takes a system call, so rows of
/// less than a few KiB are slow. A stream that waits for the storage can hold a hardware queue, as a long kernel would.
/// At exit, a read or write is given up after 10 s, and a write in place waits 2 s for its stream; ferry then reports
/// that write, and a status of 0 becomes 1.
///
/// It holds one descriptor, a second while it goes around the cache, and up to 16 more while it reads many short runs.
/// Closing one would release the process's `fcntl` locks on the file, so while there are any, ferry closes it only with
/// a later file. Two `file`s of one path do not know of each other, so overlap between their ranges is not noticed.
class file {
 public:
  /// Throws `io_error` if it cannot be opened, or is a directory or a pipe.
  FERRY_DETAIL_API explicit file(const std::string& path, file_mode mode = file_mode::read,
                                 cache_policy cache = cache_policy::automatic);
  /// The file of a descriptor, which stays yours: you may close it at once, and its position does not move. With
  /// `O_DIRECT`, `automatic` means `bypass`.
  FERRY_DETAIL_API explicit file(int descriptor, cache_policy cache = cache_policy::automatic);

  file(file&&) noexcept = default;
  /// Lets go of its own file, as the destructor does.
  file& operator=(file&& other) noexcept {
    file taken{std::move(other)};
    state_.swap(taken.state_);
    return *this;
  }
  /// Does not wait, and queued transfers still run. A failure that nobody has been told of then ends the process,
  /// unless an exception is under way. A replacement that has not been committed leaves nothing behind.
  FERRY_DETAIL_API ~file();

  /// In bytes, once the writes that are queued have run. It never falls.
  [[nodiscard]] FERRY_DETAIL_API std::uint64_t size() const;

  /// `count` elements from `byte_offset` on, which need not be aligned. Throws `std::invalid_argument` if they run past
  /// the end of a read-only file. Writing past the end of any other makes it grow.
  ///
  /// Only the first 8 TiB can be reached. Once a process has opened 131,000 files, a range's address reaches only as
  /// far as twice the file's size, or 256 MiB: call this again for what lies beyond, and keep the two ranges apart
  /// yourself. The address of a closed file is refused until billions of small files, or 131,000 of over 128 GiB, have
  /// come and gone.
  template <class T>
  [[nodiscard]] file_range<T> range(std::uint64_t byte_offset, std::size_t count) const {
    return {address_of(byte_offset, detail::byte_count(count, sizeof(T))), count};
  }

  /// Waits for its async transfers, and throws their first failure. A thread that queues any itself is told only of its
  /// own, and of those whose threads have ended.
  FERRY_DETAIL_API void sync() const;

  /// Syncs, and flushes the file to the storage. A replacement then takes the old file's place, and becomes read-only.
  /// Only this vouches for a write: if any thread's has failed, it throws `io_error`, and the old file stays.
  ///
  /// For a replacement that is so even if the call that wrote it threw and was caught, or an earlier transfer of its
  /// stream failed: start again with a new `file`. In `update` mode it throws once, and not if one later transfer has
  /// written all those bytes again. Once a flush has failed it always throws, since Linux reports lost data only once.
  ///
  /// A symbolic link to the path stays a link, and is followed only where the kernel would follow it. The new file gets
  /// the old one's owner, group, mode and access control list; where those cannot be kept, the mode is narrowed so that
  /// nobody gains access. A killed process can leave a hidden `.ferry-*` behind: on a file system with no nameless
  /// files, such as NFS, or in the moment before the rename.
  FERRY_DETAIL_API void commit();

 private:
  [[nodiscard]] FERRY_DETAIL_API std::uintptr_t address_of(std::uint64_t offset, std::size_t bytes) const;

  [[nodiscard]] detail::open_file& state() const {
    if (!state_) detail::reject("the file has been moved from");
    return *state_;
  }

  std::shared_ptr<detail::open_file> state_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

/// \cond
template <class T>
inline constexpr bool std::ranges::enable_borrowed_range<ferry::file_range<T>> = true;
/// \endcond

#if FERRY_DETAIL_BODIES
#include <ferry/memory/detail/bodies/file.ipp>
#endif
