#include "store/secrets.hpp"

#include <gtest/gtest.h>

#include <random>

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
      {{"wandb", "login", "--host", "h", "--relogin", "abc"},
       {"wandb", "login", "--host", "h", "--relogin", "***"}},
      {{"sh", "-c", "wandb login --relogin abc && x"},
       {"sh", "-c", "wandb login --relogin *** && x"}},
      {{"s3://me:a/b+c/d@bucket/x@y", "sk-0123456789abcdef0123456789abcdef"},
       {"s3://me:***@bucket/x@y", "***"}},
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
                         "sk-learn-baseline-2024-final",
                         "ASIA_Pacific_sales_2024",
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

std::string masked(const Secrets& secrets, std::string text) {
  secrets.mask(text);
  return text;
}

TEST(Secrets, AreFoundInTextThatTheCommandNeverHeld) {
  // The secret is what stands between the bars.
  for (std::string text :
       {R"(login(token="|correcthorse|"))", R"("source":"token=\"|abc123|\"")",
        R"(os.environ['WANDB_API_KEY'] = '|0a1b2c3d|')", "GET /x?a=1&access_token=|a1b2c3d4|&b",
        R"(line\n|ghp_A1b2C3d4E5f6G7h8I9j0K1|)", "next=%3Ftoken%3D|hf_aBcDeFgHiJkLmNoPqRsTuV|",
        "Authorization: Bearer |a1b2c3d4|", "['--password', '|a1b2c3d4|']",
        "cannot reach redis://:|p4ss/word|@host:1/0"}) {
    const size_t begin = text.find('|');
    const size_t size = text.rfind('|') - begin - 1;
    std::erase(text, '|');
    EXPECT_EQ(masked({}, text), std::string(text).replace(begin, size, size, '*'));
  }
}

TEST(Secrets, LeaveProseCodeAndNumbersAlone) {
  const Secrets secrets({}, {"METRIC_KEY=val_loss", "JUPYTER_PASSWORD=pytorch", "EOS_TOKEN=<|end|>",
                             "SSH_PRIVATE_KEY=/run/keys/mine"});
  for (const char* text :
       {"Unexpected token: something", "token = tokenizer.next_token2(x)",
        "login(token=args.hf_token)",
        R"({"token":12345678,"auth":-1.5e-07,"secret":-Infinity,"password":null})",
        R"({"text":"bad --token","a1b2c3d4":1})", "best val_loss so far, <|end|>", "/run/keys/mine",
        R"({"metrics":{"pytorch time":1},"name":"pytorch","file":"/env/pytorch_lightning"})",
        "Basic training began", "https://host:8080/users/me@example.org"})
    EXPECT_EQ(masked(secrets, text), text);
  EXPECT_EQ(masked(secrets, "wrong password pytorch."), "wrong password *******.");
}

TEST(Secrets, AreTheValuesOfVariablesWithSuchAWordAnywhereInTheirNames) {
  const Secrets secrets(
      {}, {"HF_TOKEN_2=a1b2c3d4", "SECRET_KEY_BASE=e5f6g7h8", "SLACK_WEBHOOK_URL=https://h/i9j0",
           "TOKEN_DIR=/k1l2m3n4", "PAD_TOKEN=<|endoftext|>"});
  EXPECT_EQ(masked(secrets, "a1b2c3d4 e5f6g7h8 https://h/i9j0 /k1l2m3n4 <|endoftext|>"),
            "******** ******** ************** /k1l2m3n4 <|endoftext|>");
}

TEST(Secrets, AreMaskedWhereAMessageWasCutWithinThem) {
  const Secrets secrets({}, {"HOOK_SECRET=https://hooks.example/T0a1b2c3d4"});
  EXPECT_EQ(masked(secrets, R"("https://hooks.example/T0a" https://hooks.example/docs)"),
            R"("*************************" https://hooks.example/docs)");
}

TEST(Secrets, AreMaskedWhereverAStreamIsCut) {
  const Secrets secrets({}, {"API_SECRET=two w0rds"});
  const std::string line = "a two w0rds, ghp_A1b2C3d4E5f6G7h8I9j0K1 token=a1b2c3d4 ";
  std::string endless;
  while (endless.size() < 600'000) endless += line;
  std::mt19937 random(1);
  const std::string three_lines = line + "\n" + line + "\r" + line;
  for (const std::string& text : {three_lines, endless}) {
    for (int attempt = 0; attempt < (text.size() < 1000 ? 100 : 3); ++attempt) {
      MaskedStream stream(secrets);
      std::string result;
      for (size_t at = 0, size = 0; at < text.size(); at += size) {
        size = 1 + random() % (text.size() / 8);
        result += stream.add(std::string_view(text).substr(at, size));
      }
      EXPECT_TRUE(result + stream.finish() == masked(secrets, text));
    }
  }
}

}  // namespace
}  // namespace profrun::store
