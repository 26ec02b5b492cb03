// What a file is beside its bytes: its owner, its locks, its name, its descriptors and its addresses.

#include <ferry/memory/detail/files/open_files.hpp>

#include <sys/fsuid.h>
#include <sys/resource.h>
#include <sys/xattr.h>

#include "copy/files/storage.hpp"
#include "support/core.hpp"
#include "support/scratch_files.hpp"

namespace ferry::test {
namespace {

constexpr const char* acl_name = "system.posix_acl_access";

void save_to(const file& to, const bytes& content) { ferry::copy(content, to.range<std::uint8_t>(0, content.size())); }

void replace_with(const std::filesystem::path& path, const bytes& content) {
  file out{path, file_mode::replace};
  save_to(out, content);
  out.commit();
}

std::tuple<uid_t, gid_t, mode_t> ownership_of(const std::filesystem::path& path) {
  struct stat status{};
  REQUIRE(stat(path.c_str(), &status) == 0);
  return {status.st_uid, status.st_gid, status.st_mode & ACCESSPERMS};
}

/// The kernel's form of: the owner and user 77 read and write, and nobody else does.
std::vector<std::uint32_t> acl_for_one_more_user() {
  constexpr std::uint32_t read_write = 6 << 16;
  return {2, 0x01 | read_write, ~0U, 0x02 | read_write, 77, 0x04, ~0U, 0x10 | read_write, ~0U, 0x20, ~0U};
}

bool set_acl(const std::filesystem::path& path, const char* name) {
  const std::vector<std::uint32_t> list = acl_for_one_more_user();
  return setxattr(path.c_str(), name, list.data(), list.size() * sizeof list[0], 0) == 0;
}

std::vector<std::uint32_t> acl_of(const std::filesystem::path& path) {
  std::vector<std::uint32_t> list(64);
  const ssize_t size = getxattr(path.c_str(), acl_name, list.data(), list.size() * sizeof list[0]);
  list.resize(static_cast<std::size_t>(std::max<ssize_t>(size, 0)) / sizeof list[0]);
  return list;
}

void need_root() {
  if (geteuid() != 0) SKIP("needs root, to give files away");
}

std::ptrdiff_t descriptor_count() { return std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {}); }

}  // namespace

TEST_CASE("a replacement keeps the owner, the group and the access control list, and inherits none") {
  need_root();
  const scratch_directory dir;
  const std::filesystem::path listed = dir.add("listed", {1});
  const std::filesystem::path plain = dir.add("plain", {1});
  REQUIRE((chown(listed.c_str(), 1234, 4321) == 0 && chmod(plain.c_str(), 0640) == 0));
  if (!set_acl(listed, acl_name)) SKIP("the file system has no access control lists");
  REQUIRE(set_acl(dir.path(), "system.posix_acl_default"));
  for (const std::filesystem::path& path : {listed, plain}) {
    const auto before = std::pair{ownership_of(path), acl_of(path)};
    replace_with(path, {2});
    CHECK(std::pair{ownership_of(path), acl_of(path)} == before);
  }
  file out{plain, file_mode::replace};
  REQUIRE(chmod(plain.c_str(), 0600) == 0);
  out.commit();
  CHECK(std::get<2>(ownership_of(plain)) == 0600);
}

TEST_CASE("a replacement whose group cannot be kept is open to nobody who was shut out") {
  need_root();
  const scratch_directory dir;
  REQUIRE(chmod(dir.path().c_str(), 0777) == 0);
  for (const auto& [before, after] : {std::pair<mode_t, mode_t>{0660, 0600}, {0604, 0600}, {0664, 0644}}) {
    const std::filesystem::path path = dir.add("state", {1});
    REQUIRE((chown(path.c_str(), 1234, 4321) == 0 && chmod(path.c_str(), before) == 0));
    // These ids are the thread's own.
    std::async(std::launch::async, [&] {
      setfsgid(55);
      setfsuid(55);
      file{path, file_mode::replace}.commit();
    }).get();
    CHECK(ownership_of(path) == std::tuple<uid_t, gid_t, mode_t>{55, 55, after});
  }
}

TEST_CASE("a replacement does not follow a stranger's link out of a shared directory") {
  need_root();
  const scratch_directory dir;
  REQUIRE(chmod(dir.path().c_str(), 01777) == 0);
  std::filesystem::create_symlink("target", dir / "link");
  REQUIRE(lchown((dir / "link").c_str(), 1234, 4321) == 0);
  check_throws_saying<io_error>([&] { replace_with(dir / "link", {1}); }, {"link", "Permission denied"});
  CHECK(dir.names() == std::set<std::string>{"link"});
}

TEST_CASE("a replacement is flushed while it has a name, and lands in its directory wherever that has gone") {
  const scratch_directory dir;
  std::filesystem::create_directory(dir / "before");
  file out{dir.add("before/state", {1}), file_mode::replace};
  save_to(out, {2});
  std::filesystem::rename(dir / "before", dir / "after");
  std::vector<std::pair<std::ptrdiff_t, bytes>> seen;
  const storage_hook hook{[&](storage_call& call) {
    if (call.kind == storage_call::flush)
      seen.emplace_back(std::distance(std::filesystem::directory_iterator{dir / "after"}, {}),
                        content_of(dir / "after/state"));
    return 0;
  }};
  out.commit();
  REQUIRE(seen.size() >= 2);
  CHECK(seen[seen.size() - 2] == std::pair<std::ptrdiff_t, bytes>{2, {1}});
  CHECK(seen.back() == std::pair<std::ptrdiff_t, bytes>{1, {2}});
}

TEST_CASE("the program's locks outlive a file, and its descriptor serves again until they are released") {
  const scratch_directory dir;
  const std::filesystem::path path = dir.add("data", pattern(MiB, 1));
  const int own = open(path.c_str(), O_RDWR);
  const auto ask = [&](int command, short type) {
    struct flock whole{.l_type = type};
    REQUIRE(fcntl(own, command, &whole) == 0);
    return whole.l_type;
  };
  const std::ptrdiff_t before = descriptor_count();
  ask(F_SETLK, F_WRLCK);
  for (int i = 0; i < 5; ++i) {
    save_to(file{own}, {1});
    save_to(file{path, file_mode::update}, {2});
  }
  CHECK(ask(F_OFD_GETLK, F_WRLCK) == F_WRLCK);
  CHECK(descriptor_count() == before + 2);
  ask(F_SETLK, F_UNLCK);
  save_to(file{dir.add("other", {}), file_mode::update}, {1});
  CHECK(descriptor_count() == before);
  close(own);
}

TEST_CASE("an idle file holds one descriptor, and none of the address space") {
  const scratch_directory dir;
  bytes content = pattern(MiB, 1);
  const std::filesystem::path path = dir.add("data", content);
  const storage_hook hook{[](storage_call&) { return 0; }, storage_hook::cache::empty};
  const std::ptrdiff_t before = descriptor_count();
  const file in{path};
  const file out{dir / "new", file_mode::replace};
  ferry::copy(in.range<std::uint8_t>(0, MiB), out.range<std::uint8_t>(0, MiB));
  CHECK(descriptor_count() == before + 2);
  std::ifstream maps{"/proc/self/maps"};
  for (std::string line; std::getline(maps, line);) CHECK(!line.ends_with(path.string()));
}

TEST_CASE("a read of more than 2 GiB asks the storage for each byte once", "[alone]") {
  const scratch_directory dir;
  constexpr std::size_t size = 2100 * MiB;
  std::filesystem::resize_file(dir.add("data", {}), size);
  const file in{dir / "data"};
  // Every call is refused, so that no memory is needed.
  std::size_t largest = 0;
  const storage_hook hook{[&](storage_call& call) {
                            largest = std::max(largest, call.bytes);
                            return call.kind == storage_call::read ? EIO : 0;
                          },
                          storage_hook::cache::empty};
  std::byte unused{};
  detail::file_io& io =
      detail::open_files::instance().at(reinterpret_cast<std::uintptr_t>(in.range<char>(0, 1).data()))->io();
  CHECK(io.read(0, &unused, size, true).error == EIO);
  CHECK((largest > 0 && largest < 2047 * MiB));
}

TEST_CASE("the address of a file that has been closed leads to no other, however many come and go", "[alone]") {
  const scratch_directory dir;
  const std::filesystem::path path = dir.add("data", {1, 2});
  const std::span stale{file{path, file_mode::update}.range<std::uint8_t>(0, 2).data(), 2};
  const file next{path, file_mode::update};
  static_cast<void>(next.range<std::uint8_t>(0, 2));
  check_throws_saying<std::invalid_argument>([&] { ferry::copy(bytes{3, 4}, stale); }, {"has been closed"});
  CHECK(content_of(path) == bytes{1, 2});

  // More files than there are of the widest windows. One stands for them all, and forgets its window each time.
  detail::open_files list;
  const auto opened =
      std::make_shared<detail::open_file>(detail::descriptor::open(path, O_RDONLY), path, cache_policy::automatic);
  detail::open_file::windows& own = opened->windows_beside(detail::ledger::instance());
  const auto next_window = [&] {
    for (auto& each : own) each = 0;
    return list.window_for({opened.get(), [](detail::open_file*) {}}, 1);
  };
  const std::uintptr_t first = next_window();
  bool repeated = false;
  for (std::size_t i = 0; i <= detail::windows_of(0); ++i) repeated = repeated || next_window() == first;
  CHECK(!repeated);
  const std::uintptr_t wider = list.window_for(opened, 1024 * MiB);
  CHECK(list.at(wider + 1023 * MiB) == opened.get());
  CHECK(detail::offset_at(wider + 1023 * MiB) == 1023 * MiB);
}

TEST_CASE("a forked child is refused a range of a file", "[alone]") {
  if (ran_alone()) return;
  need_gpus();
  const scratch_directory dir;
  const file in{dir.add("data", {1})};
  bytes content(1);
  ferry::copy(in.range<std::uint8_t>(0, 1), content);
  const pid_t child = fork();
  if (child == 0) _exit(is_refused_as_forked<cuda_error>([&] { static_cast<void>(in.range<char>(0, 1)); }) ? 0 : 1);
  CHECK(status_of(child) == 0);
}

}  // namespace ferry::test
