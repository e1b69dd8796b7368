#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <sstream>
#include <utility>

#include "child_process.hpp"
#include "sampler/interpreter.hpp"
#include "sys/clock.hpp"
#include "sys/process.hpp"
#include "sys/text.hpp"

namespace profrun::sampler {
namespace {

using test::Child;
using test::eventually;
using Lines = std::vector<std::string>;
using Threads = Interpreter::Threads;

/// park() prints the process id and the stack as Python sees it, and waits for a byte. It does all
/// of that on one line, so that the stack is the same wherever in it the thread is.
constexpr std::string_view prelude = R"(
import os, sys, threading, traceback
def say(text):
    os.write(1, str(text).encode() + b"\n")
def name(code):
    return getattr(code, "co_qualname", code.co_name)
def describe(frame):
    stack = [f"{f.f_code.co_filename}|{name(f.f_code)}|{line}" for f, line in traceback.walk_stack(frame)]
    return ";".join([str(os.getpid()), *reversed(stack)]).replace("\udcff", "\ufffd").encode() + b"\n"
def park():
    os.write(1, describe(sys._getframe())); os.read(0, 1)
)";

Lines split(const std::string& text, char separator) {
  Lines parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

Lines pythons() {
  return split("python3:" + sys::environment("PROFRUN_TEST_PYTHONS").value_or(""), ':');
}

class Sampler : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "python3" && !test::is_python3_supported())
      GTEST_SKIP() << "python3 is unsupported";
  }

  void start(std::string_view script) {
    child = std::make_unique<Child>(GetParam(), std::string(prelude).append(script));
  }

  /// Waits for park(), and gives the stack that it printed.
  Lines parked() {
    Lines stack = split(child->line(), ';');
    const pid_t pid = std::stoi(stack.front());
    if (std::exchange(pid_, pid) != pid) python = Interpreter::find(pid, frames);
    if (!python) throw std::runtime_error("no Python was found");
    stack.erase(stack.begin());
    return stack;
  }

  [[nodiscard]] Lines described(const ThreadStack& stack) const {
    Lines lines;
    for (const FrameId id : stack.frames) {
      const auto& [file, function, line] = frames[id];
      lines.push_back(sys::joined({file, function, std::to_string(line)}, "|"));
    }
    return lines;
  }

  Lines main_stack() {
    const auto stacks = python->read(Threads::main);
    return stacks.size() == 1 && stacks[0].is_main ? described(stacks[0]) : Lines{};
  }

  void expect_parks(int count) {
    for (int park = 0; park < count; ++park) {
      const Lines expected = parked();
      EXPECT_EQ(main_stack(), expected);
      EXPECT_EQ(main_stack(), expected) << "from the caches";
      child->resume();
    }
  }

  /// The state of the thread that has `function` on its stack.
  std::optional<Gil> gil_of(std::string_view function) {
    for (const ThreadStack& stack : python->read(Threads::all)) {
      for (const FrameId id : stack.frames) {
        if (frames[id].function == function) return stack.gil;
      }
    }
    return std::nullopt;
  }

  Frames frames;
  std::unique_ptr<Child> child;
  std::unique_ptr<Interpreter> python;

 private:
  pid_t pid_ = 0;
};

INSTANTIATE_TEST_SUITE_P(Each, Sampler, testing::ValuesIn(pythons()));

TEST_P(Sampler, ReadsFunctionsMethodsAndTheirLines) {
  start(R"(
class Model:
    def forward(self):
        def inner():
            park()
        for _ in range(2):
            inner()
            max(1,
                park() or 2)
Model().forward()
exec('def far():\n  for i in (1, 2):\n    if i == 2: park()\n' + '\n' * 5000 + '    park()\nfar()')
)");
  expect_parks(7);
}

TEST_P(Sampler, FollowsGeneratorsCoroutinesAndCallsFromC) {
  start(R"(
def inner():
    yield park()
def outer():
    yield from inner()
list(outer())
async def leaf():
    park()
async def task():
    await leaf()
next(task().__await__(), None)
sorted([1], key=lambda _: park())
class Module:
    def __init__(self, parks):
        if parks: park()
    def __call__(self):
        return self[0]
    def __getitem__(self, index):
        park()
Module(False)()
for count in range(100):
    Module(count == 99)
)");
  expect_parks(5);
}

TEST_P(Sampler, DecodesEveryKindOfString) {
  start(R"(
class Text(str):
    pass
def call():
    park()
for text in "", "caf\xe9", "\u6a21\u578b", "\U0001f525", "bad\udcff", Text("sub"), Text("\u6a21"):
    names = {"co_qualname": text} if sys.version_info >= (3, 11) else {}
    call.__code__ = call.__code__.replace(co_filename=text, co_name=text, **names)
    call()
)");
  expect_parks(7);
}

TEST_P(Sampler, NoticesNewCodeAtAnOldAddress) {
  start(R"(
for index in range(10, 50):
    scope = {"park": park}
    exec(compile(f"def f{index}():\n" + "\n" * (index % 3) + ' park()', f"<{index}>", "exec"), scope)
    scope[f"f{index}"]()
    scope.clear()
)");
  expect_parks(40);
}

TEST_P(Sampler, KeepsBothEndsOfADeepStackAndTheInnerEndOfAHugeOne) {
  start(R"(
sys.setrecursionlimit(5000)
def descend(depth):
    descend(depth - 1) if depth else park()
descend(400)
descend(1500)
)");
  Lines expected = parked();
  expected.erase(expected.begin() + 32, expected.end() - 96);
  EXPECT_EQ(main_stack(), expected);
  child->resume();
  expected = parked();
  EXPECT_EQ(main_stack(), Lines(expected.end() - 128, expected.end()));
}

TEST_P(Sampler, ReadsOtherThreadsOnlyWhenAsked) {
  start(R"(
thread = threading.Thread(target=park)
thread.start()
thread.join()
park()
)");
  const Lines expected = parked();
  ASSERT_TRUE(eventually([&] { return python->read(Threads::all).size() == 2; }));
  ASSERT_TRUE(eventually([&] {
    return std::ranges::any_of(python->read(Threads::all), [&](const ThreadStack& stack) {
      return !stack.is_main && described(stack) == expected;
    });
  }));
  EXPECT_TRUE(eventually([&] { return !main_stack().empty() && main_stack() != expected; }));
  child->resume();
  expect_parks(1);
}

TEST_P(Sampler, TheThreadThatForkedIsTheChildsMainThread) {
  start(R"(
def fork():
    if os.fork() == 0:
        park()
        os._exit(0)
    os.wait()
park()
fork()
threading.Thread(target=fork).start()
)");
  expect_parks(3);
}

TEST_P(Sampler, TellsHoldingAwaitingAndReleasingTheGilApart) {
  start(R"(
import ctypes, time
def sleeper():
    lock = threading.Lock()
    lock.acquire(); ready.set(); lock.acquire()
def holder():
    os.read(0, 1)
    ctypes.PyDLL(None).pause()
def starved():
    while True:
        time.sleep(0.001)
ready = threading.Event()
threading.Thread(target=sleeper).start()
ready.wait()
park()
threading.Thread(target=holder).start()
starved()
)");
  parked();
  EXPECT_TRUE(eventually([&] { return gil_of("park") == Gil::released; }));
  child->resume();
  ASSERT_TRUE(eventually([&] { return gil_of("holder") && gil_of("starved"); }));
  child->resume();
  // The sleeper waits on a futex too, but not on the GIL's.
  EXPECT_TRUE(eventually([&] {
    return gil_of("holder") == Gil::held && gil_of("starved") == Gil::awaited &&
           gil_of("sleeper") == Gil::released;
  }));
}

TEST_P(Sampler, AStackThatKeepsChangingIsNeverGivenWithoutItsOuterFrames) {
  start(R"(
def numbers():
    yield from map(lambda number: number, range(5))
def spin():
    while True:
        sum(numbers())
park()
spin()
)");
  parked();
  child->resume();
  int stacks = 0;
  ASSERT_TRUE(eventually([&] {
    for (int read = 0; read < 100; ++read) {
      for (const ThreadStack& stack : python->read(Threads::main)) {
        EXPECT_EQ(frames[stack.frames.front()].function, "<module>");
        ++stacks;
      }
    }
    return stacks >= 3000;
  }));
}

TEST_P(Sampler, GarbageInPlaceOfANameCostsOnlyThatStack) {
  start(R"(
import ctypes
def call():
    os.write(1, stack); os.read(0, 1)
code = call.__code__
words = (ctypes.c_uint64 * 20).from_address(id(code))
index = list(words).index(id(code.co_filename))
stack = describe(sys._getframe())
for garbage in 0, 8, 2**64 - 8, id(None), id(code):
    words[index] = garbage
    call()
park()
)");
  for (int garbage = 0; garbage < 5; ++garbage) {
    parked();
    EXPECT_EQ(main_stack(), Lines{});
    child->resume();
  }
  expect_parks(1);
}

TEST_P(Sampler, WatchesAWord) {
  start(R"(
import ctypes
word = (ctypes.c_uint64 * 2)(7, 9)
say(ctypes.addressof(word))
park()
word[0] = 2**63
park()
)");
  const uintptr_t address = std::stoull(child->line());
  parked();
  python->watch(address);
  EXPECT_EQ(python->words(), std::nullopt);
  main_stack();
  EXPECT_EQ(python->words(), (std::array<uint64_t, 2>{7, 9}));
  child->resume();
  const Lines expected = parked();
  main_stack();
  EXPECT_EQ(python->words(), (std::array<uint64_t, 2>{uint64_t{1} << 63U, 9}));
  python->watch(8);
  EXPECT_EQ(main_stack(), expected);
  EXPECT_EQ(python->words(), std::nullopt);
}

TEST_P(Sampler, IsGoneAfterAnExecAndAfterTheEnd) {
  start(R"(
park()
os.execv(sys.executable, [sys.executable, "-c", 'import os; os.write(1, b"\\n"); os.read(0, 1)'])
)");
  expect_parks(1);
  EXPECT_FALSE(python->is_gone());
  child->line();
  EXPECT_TRUE(python->read(Threads::all).empty());
  EXPECT_TRUE(python->is_gone());

  python = Interpreter::find(child->pid, frames);
  ASSERT_TRUE(python);
  EXPECT_EQ(main_stack(), Lines{"<string>|<module>|1"});
  ::kill(child->pid, SIGKILL);
  EXPECT_TRUE(eventually([&] { return main_stack().empty() && python->is_gone(); }));
  EXPECT_FALSE(Interpreter::find(child->pid, frames));
}

TEST_P(Sampler, IsGoneOncePythonIsFinalised) {
  start(R"(
class Last:
    def __del__(self, write=os.write, read=os.read):
        write(1, b"\n"); read(0, 1)
last = Last()
park()
)");
  expect_parks(1);
  child->line();
  EXPECT_TRUE(python->read(Threads::main).empty());
  EXPECT_TRUE(python->is_gone());
  EXPECT_FALSE(Interpreter::find(child->pid, frames));
}

TEST_P(Sampler, MayBeLookedForFromTheMomentThatItStarts) {
  start("park()");
  EXPECT_TRUE(eventually([&] { return Interpreter::find(child->pid, frames) != nullptr; }));
}

TEST(SamplerSearch, FindsNothingInAnotherProgram) {
  Frames frames;
  Child shell("sh", "echo; read line");
  shell.line();
  EXPECT_FALSE(Interpreter::find(shell.pid, frames));
}

void expect_refusal(const char* variable, std::string_view reason) {
  const std::optional<std::string> python = sys::environment(variable);
  if (!python) GTEST_SKIP() << variable << " is not set; ./dev test sets it";
  Child child(*python, std::string(prelude) + "park()");
  child.line();
  Frames frames;
  try {
    Interpreter::find(child.pid, frames);
    ADD_FAILURE() << "it was not refused";
  } catch (const Unreadable& error) {
    EXPECT_TRUE(std::string_view(error.what()).starts_with(reason)) << error.what();
  }
}

TEST(SamplerSearch, RefusesAnOldPython) {
  expect_refusal("PROFRUN_TEST_PYTHON_3_9", "Python 3.9 is not supported, only 3.10 to 3.15");
}

TEST(SamplerSearch, RefusesAFreeThreadedPython) {
  expect_refusal("PROFRUN_TEST_FREE_THREADED", "free-threaded Python 3.");
}

TEST(SamplerLayout, RefusesWhatItDoesNotKnow) {
  EXPECT_THROW(layout_of(0x030F00F0, ""), Unreadable);
  EXPECT_THROW(layout_of(0x030C00B1, ""), Unreadable);
  EXPECT_THROW(layout_of(0x030D00F0, "xdebugpy" + std::string(debug_offsets_size, 'x')),
               Unreadable);
}

TEST(SamplerFrames, AreDenseCutAndBounded) {
  Frames frames;
  EXPECT_EQ(frames[0], (Frame{"", "(other)", 0}));
  EXPECT_EQ(frames.intern({"a.py", std::string(10'000, 'f'), 1}), 1U);
  EXPECT_EQ(frames[1].function.size(), Frames::longest_function);
  for (int line = 2; line < 50'000; ++line) ASSERT_EQ(frames.intern({"a.py", "f", line}), line);
  EXPECT_EQ(frames.intern({"b.py", "f", 1}), 0U);
  EXPECT_EQ(frames.intern({"a.py", "f", 7}), 7U);
  EXPECT_EQ(frames.size(), 50'000U);
}

}  // namespace
}  // namespace profrun::sampler
