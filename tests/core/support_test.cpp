#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>
#include <csignal>

#include "spmdcheck/core/support/json.h"
#include "spmdcheck/core/support/process.h"

namespace spmdcheck::detail {
namespace {

TEST(Json, TextStaysTextOnOneLine) {
  const Json json = Json::object({{"a", "x,\n\"y\xff"}, {"b", Json::list({1, 2.5, Json(), Json::list()})}});
  EXPECT_EQ(json.text(), "{\"a\": \"x,\\n\\\"y\xEF\xBF\xBD\", \"b\": [1, 2.5, null, []]}");
}

TEST(Json, ZeroIsAValueAndNothingIsLeftOut) {
  Json json = Json::object();
  json.set_if_any("a", "").set_if_any("b", false).set_if_any("c", Json::list()).set_if_any("d", std::nan(""));
  EXPECT_EQ(json.set_if_any("e", 0).text(), R"({"e": 0})");
}

TEST(Process, SaysHowItEnded) {
  EXPECT_TRUE(Process([] {}).wait().succeeded());
  EXPECT_EQ(Process([] { _exit(7); }).wait().code, 7);
  EXPECT_EQ(Process([] { raise(SIGKILL); }).wait().signal, SIGKILL);
}

TEST(Process, IsKilledWithItsOwner) {
  const std::array<int, 2> ends = socket_pair();
  {
    Process sleeper([] { pause(); });
    close(ends[1]);
    EXPECT_FALSE(sleeper.poll());
  }
  std::vector<std::byte> message;
  EXPECT_FALSE(receive_message(ends[0], message));
  close(ends[0]);
}

TEST(Process, ArgumentsReachAProgramAsTheyAre) {
  EXPECT_EQ(run_program({"echo", "$HOME; *"}).output, "$HOME; *\n");
  EXPECT_THROW(run_program({"/no/such/program"}), std::system_error);
}

}  // namespace
}  // namespace spmdcheck::detail
