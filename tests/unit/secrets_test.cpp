#include "store/secrets.hpp"

#include <gtest/gtest.h>

namespace profrun::store {
namespace {

using Words = std::vector<std::string>;

TEST(Secrets, AreFoundByNamePlaceOrPrefix) {
  const std::string random = "AbCdEfGhIjKlMnOpQrStUvWxYz";
  const std::vector<std::pair<Words, Words>> cases = {
      {{"--token", "a b"}, {"--token", "***"}},
      {{"--db-password=a;b c", "x"}, {"--db-password=***", "x"}},
      {{"env", "AWS_SECRET_ACCESS_KEY=a/b", "PGPASSWORD=1"},
       {"env", "AWS_SECRET_ACCESS_KEY=***", "PGPASSWORD=***"}},
      {{"+logger.wandb.apiKey=abc"}, {"+logger.wandb.apiKey=***"}},
      {{"sh", "-c", "HF_TOKEN=abc python x --password 'a b' --lr 1; wandb login def"},
       {"sh", "-c", "HF_TOKEN=*** python x --password '***' --lr 1; wandb login ***"}},
      {{"python", "-c", "login(token = 'abc')"}, {"python", "-c", "login(token = '***')"}},
      {{R"({"lr": 1, "secret": "abc"})"}, {R"({"lr": 1, "secret": "***"})"}},
      {{"--url=redis://:p@ss@host:1/0"}, {"--url=redis://:***@host:1/0"}},
      {{"https://host/x?a=1&access_token=abc&b=2"}, {"https://host/x?a=1&access_token=***&b=2"}},
      {{"--sig=0.1", "https://host/x?sig=abc", "--db_pwd", "x"},
       {"--sig=0.1", "https://host/x?sig=***", "--db_pwd", "***"}},
      {{"-H", "Authorization: Bearer abc"}, {"-H", "Authorization: Bearer ***"}},
      {{"hf_" + random, "https://ghp_" + random + "@host"}, {"***", "https://***@host"}},
      {{"--password", "hunter2", "copy-hunter2"}, {"--password", "***", "copy-*******"}},
  };
  for (const auto& [command, masked] : cases) {
    EXPECT_EQ(Secrets(command).masked_command(), masked);
    EXPECT_EQ(Secrets(masked).masked_command(), masked);
  }
}

TEST(Secrets, LeaveTheWordsOfTrainingAlone) {
  const Words command = {"--max_tokens",
                         "512",
                         "--tokenizer=gpt2",
                         "--eos_token",
                         "</s>",
                         "--pad-token-id=0",
                         "--sort_key",
                         "loss",
                         "--two_pass",
                         "x",
                         "--use_auth_token",
                         "--seed=1",
                         "--token=true",
                         "hf_models_for_Llama_fine_tuning",
                         "tcp://host:1/a@b",
                         "-c",
                         "token = next(it); echo TOKEN=$T"};
  EXPECT_EQ(Secrets(command).masked_command(), command);
}

TEST(Secrets, AreMaskedInEventsWithoutSpoilingThem) {
  const Secrets secrets({"--password", "duration", "--token", "1234567", "--secret", R"(a"b\cde)"});
  std::string line = R"({"duration":0.1234567,"text":"duration a\"b\\cde"})";
  EXPECT_TRUE(secrets.mask(line));
  EXPECT_EQ(line, R"({"duration":0.1234567,"text":"******** *********"})");
}

}  // namespace
}  // namespace profrun::store
