// plugin_host shared|separate FIRST SECOND: two plug-ins pass buffers to each other, and are unloaded in mid-copy.
// plugin_host releases FIRST SECOND: they were built with different releases, and each works on its own.

#include <dlfcn.h>

#include <string_view>

#include "outcome.hpp"
#include "plugin.hpp"

namespace {

struct loaded {
  loaded(const char* file, int scope) : library{dlopen(file, RTLD_NOW | scope)} {
    expect(library != nullptr, library == nullptr ? dlerror() : "");
    calls = *static_cast<const plugin*>(dlsym(library, "plugin_entry"));
  }

  void* library;
  plugin calls{};
};

}  // namespace

int main(int argc, char** argv) {
  expect(argc == 4, "there are three arguments");
  skip_without_gpu();
  const bool shared = argv[1] == std::string_view{"shared"};
  const bool releases = argv[1] == std::string_view{"releases"};
  const loaded first{argv[2], shared || releases ? RTLD_GLOBAL : RTLD_LOCAL};
  const loaded second{argv[3], RTLD_LOCAL};

  if (releases) {
    void* const of_first = first.calls.allocate();
    expect(second.calls.copy_and_free(second.calls.allocate()), "the second works while the first's copies run");
    expect(first.calls.copy_and_free(of_first), "the first works beside the second");
    expect(first.calls.default_engine() != second.calls.default_engine(), "each release has its own engine");
    first.calls.leave_copy_pending();
    second.calls.leave_copy_pending();
    return 0;
  }

  // The second goes first, so that the workers of a shared engine run the code of the one that is unloaded first.
  expect(first.calls.copy_and_free(second.calls.allocate()), "the first frees what the second allocated");
  expect(second.calls.copy_and_free(first.calls.allocate()), "the second frees what the first allocated");
  expect((first.calls.default_engine() == second.calls.default_engine()) == shared, "the engine is shared as linked");

  void* const orphan = second.calls.allocate();
  second.calls.leave_copy_pending();
  expect(dlclose(second.library) == 0, "the second is closed");
  expect(first.calls.copy_and_free(orphan), "buffers outlive the plug-in that made them");
  expect(first.calls.copy_and_free(first.calls.allocate()), "the first works on alone");

  first.calls.leave_copy_pending();
  expect(dlclose(first.library) == 0, "the first is closed");
}
