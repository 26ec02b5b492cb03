#pragma once

#include <ferry/memory/detail/files/descriptor.hpp>
#include <ferry/memory/io_error.hpp>

#include <sys/stat.h>

#include <chrono>
#include <climits>
#include <cstdio>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// A new file that takes the place of a path in one step. Until then it has no name, so that a killed process leaves
/// nothing behind. Where the file system has no such files, it has a hidden name.
class replacement {
 public:
  /// A symbolic link stays, and the file that it leads to is replaced.
  explicit replacement(const std::string& path) : path_{path} {
    const std::string target = without_links(path);
    const std::size_t name_at = target.rfind('/') + 1;
    name_ = target.substr(name_at);
    directory_ = descriptor::open(target.substr(0, name_at) + ".", O_RDONLY | O_DIRECTORY);
    if (!directory_) fail_on_file(errno, "create", path);
    if (name_.empty()) fail_on_file(path.empty() ? ENOENT : EISDIR, "replace", path);
  }
  replacement(const replacement&) = delete;
  replacement& operator=(const replacement&) = delete;
  ~replacement() { abandon(); }

  /// The new file. It has the old one's permissions.
  descriptor create() {
    struct stat old{};
    const bool exists = fstatat(directory_.get(), name_.c_str(), &old, 0) == 0;
    if (!exists && errno != ENOENT) fail_on_file(errno, "replace", path_);
    if (exists && !S_ISREG(old.st_mode)) fail_on_file(S_ISDIR(old.st_mode) ? EISDIR : EINVAL, "replace", path_);
    const mode_t permissions = exists ? old.st_mode & ACCESSPERMS : DEFFILEMODE;
    descriptor made = descriptor::open(".", O_TMPFILE | O_RDWR, directory_.get(), permissions);
    if (!made || ::access(made.link().c_str(), F_OK) != 0) {
      take_hidden_name("create", [&, this](const std::string& name) {
        return static_cast<bool>(made =
                                     descriptor::open(name, O_CREAT | O_EXCL | O_RDWR, directory_.get(), permissions));
      });
    }
    if (exists) fchmod(made.get(), permissions);  // which the umask may have narrowed
    return made;
  }

  /// Puts `made`, which has been flushed, in place. If that fails, the old file is still there.
  void install(const descriptor& made) {
    const auto link_as = [&, this](const std::string& name) {
      return linkat(AT_FDCWD, made.link().c_str(), directory_.get(), name.c_str(), AT_SYMLINK_FOLLOW) == 0;
    };
    if (hidden_.empty() && link_as(name_)) return;
    if (hidden_.empty()) take_hidden_name("replace", link_as);  // only a rename can take a name that is in use
    if (renameat(directory_.get(), hidden_.c_str(), directory_.get(), name_.c_str()) != 0)
      fail_on_file(errno, "replace", path_);
    hidden_.clear();
  }

  /// Makes the new name outlast a loss of power.
  void flush() const {
    if (const int error = directory_.flush()) fail_on_file(error, "flush the directory of", path_);
  }

  void abandon() noexcept {
    if (!hidden_.empty() && getpid() == maker_) unlinkat(directory_.get(), hidden_.c_str(), 0);
    hidden_.clear();
  }

 private:
  /// Unlike `realpath`, it also follows a link to what does not exist yet.
  static std::string without_links(std::string path) {
    constexpr int most_links = 40;  // as in the kernel, which reports a loop later
    char next[PATH_MAX];
    for (ssize_t size = 0, links = 0; links < most_links && (size = readlink(path.c_str(), next, sizeof next)) > 0;
         ++links)
      path.erase(next[0] == '/' ? 0 : path.rfind('/') + 1).append(next, static_cast<std::size_t>(size));
    return path;
  }

  /// `take(name)` returns false, and sets `errno`, if it fails.
  template <class Take>
  void take_hidden_name(const char* action, Take take) {
    while (true) {
      std::string name = text(".ferry-", maker_, '-', std::chrono::steady_clock::now().time_since_epoch().count());
      if (take(name)) return hidden_.swap(name);
      if (errno != EEXIST) fail_on_file(errno, action, path_);
    }
  }

  std::string path_;
  std::string name_;
  descriptor directory_;
  std::string hidden_;
  pid_t maker_ = getpid();  // a forked child must leave the name alone
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
