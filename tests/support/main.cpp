#include <catch2/catch_session.hpp>
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>

namespace {

bool any_failed = false;

struct failure_listener : Catch::EventListenerBase {
  using EventListenerBase::EventListenerBase;
  void testRunEnded(const Catch::TestRunStats& stats) override { any_failed = stats.totals.assertions.failed != 0; }
};

}  // namespace

CATCH_REGISTER_LISTENER(failure_listener)

// Catch2 exits with the number of failures, and also with 4 if it skipped everything: four failures would be a skip.
int main(int argc, char** argv) {
  const int status = Catch::Session{}.run(argc, argv);
  return any_failed ? 1 : status;
}
