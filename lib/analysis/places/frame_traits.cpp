#include "analysis/places/frame_traits.hpp"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <string_view>

namespace profrun::analysis {
namespace {

using Text = std::string_view;

/// `path` is the start of a path below site-packages or the standard library.
struct Signature {
  Text path;
  Text function;  ///< Empty for any.
  unsigned traits;
};

/// The first row that matches counts. Without one, the code is an `other_library`.
constexpr auto signatures = std::to_array<Signature>({
    {"<frozen importlib._bootstrap", "", importing},
    {"multiprocessing/process.py", "_bootstrap", process_start},
    {"multiprocessing/queues.py", "get", other_library | awaiting_messages},
    {"multiprocessing/queues.py", "put", other_library | awaiting_room},
    {"multiprocessing/pool.py", "next", other_library | awaiting_messages},
    {"queue.py", "get", other_library | awaiting_messages},
    {"queue.py", "put", other_library | awaiting_room},
    {"torch/utils/data/_utils/worker.py", "_worker_loop", loader_worker},
    {"torch/utils/data/dataloader.py", "__next__", framework | fetching},
    {"torch/utils/data/dataloader.py", "__iter__", framework | fetching | starting_workers},
    {"torch/utils/data/dataloader.py", "_shutdown_workers", framework | starting_workers},
    {"keras/src/trainers/data_adapters/", "", other_library | reading_files},
    {"tensorflow/python/data/", "", other_library | reading_files},
    {"torch/_dynamo/convert_frame.py", "", framework | compiling},
    {"torch/_inductor/compile_fx.py", "", framework | compiling},
    {"jax/_src/pjit.py", "_trace_for_jit", framework | compiling},
    {"jax/_src/pjit.py", "_resolve_and_lower", framework | compiling},
    {"jax/_src/compiler.py", "", framework | compiling},
    {"jax/_src/numpy/", "", framework | eager_jax},
    {"jax/_src/lax/", "", framework | eager_jax},
    {"jax/_src/dispatch.py", "apply_primitive", framework | eager_jax},
    {"jax/_src/array.py", "_value", framework | awaiting_device},
    {"jax/_src/api.py", "block_until_ready", framework | awaiting_device},
    {"torch/cuda/", "synchronize", framework | awaiting_device},
    {"torch/amp/grad_scaler.py", "_maybe_opt_step", framework | awaiting_device},
    {"torch/fx/traceback.py", "format_stack", framework | detecting_anomalies},
    {"torch/distributed/distributed_c10d.py", "init_process_group", framework | rendezvous},
    {"torch/distributed/distributed_c10d.py", "new_group", framework | rendezvous},
    {"torch/distributed/distributed_c10d.py", "send", framework | point_to_point},
    {"torch/distributed/distributed_c10d.py", "recv", framework | point_to_point},
    {"torch/distributed/distributed_c10d.py", "_object_to_tensor", framework | serializing},
    {"torch/distributed/distributed_c10d.py", "_tensor_to_object", framework | serializing},
    {"torch/distributed/elastic/", "", framework | rendezvous},
    {"torch/distributed/pipelining/", "", framework | point_to_point},
    {"megatron/core/pipeline_parallel/p2p", "", framework | point_to_point},
    {"torch/distributed/checkpoint/state_dict_loader.py", "", framework | restoring},
    {"torch/distributed/tensor/", "", framework | sharding},
    {"torch/distributed/fsdp/", "", framework | sharding},
    {"torch/nn/parallel/", "_pre_forward", framework | sharding},
    {"torch/nn/parallel/", "_post_forward", framework | sharding},
    {"torch/serialization.py", "load", other_library | reading_files | restoring},
    {"torch/nn/modules/module.py", "load_state_dict", framework | restoring},
    {"torch/nn/modules/module.py", "_call_impl", framework | module_call | forwarding},
    {"torch/nn/modules/module.py", "_wrapped_call_impl", framework | forwarding},
    {"torch/autograd/graph.py", "_engine_run_backward", framework | forwarding},
    {"transformers/modeling_utils.py", "from_pretrained", framework | restoring},
    {"safetensors/", "load_file", other_library | restoring},
    {"transformers/tokenization", "", other_library | reading_files},
    {"torchvision/transforms/", "", other_library | reading_files},
    {"torch/utils/tensorboard/", "", other_library | logging},
    {"torch/serialization.py", "", other_library},
    // Thin wrappers, which say as little as a call of a tensor's own method does.
    {"torch/_tensor.py", "backward", framework},
    {"torch/_tensor.py", "", 0},
    {"torch/functional.py", "", 0},
    {"torch/utils/_contextlib.py", "", forwarding},
    {"torch/autograd/grad_mode.py", "", 0},
    {"contextlib.py", "", 0},
    {"numpy/lib/_npyio", "", other_library | reading_files},
    {"numpy/lib/npyio", "", other_library | reading_files},
});

bool is_among(Text word, std::initializer_list<Text> words) {
  return std::ranges::find(words, word) != words.end();
}

unsigned traits_by_path(Text path, Text function) {
  for (const Signature& row : signatures) {
    // A module that is being imported does not yet do its job.
    const bool matches = row.function.empty() ? function != "<module>" : row.function == function;
    if (matches && path.starts_with(row.path)) return row.traits;
  }
  const Text package = path.substr(0, path.find_first_of("/."));
  if (is_among(package, {"torch",
                         "torchvision",
                         "torchtitan",
                         "torchao",
                         "lightning",
                         "lightning_fabric",
                         "pytorch_lightning",
                         "transformers",
                         "accelerate",
                         "deepspeed",
                         "megatron",
                         "nemo",
                         "transformer_engine",
                         "apex",
                         "triton",
                         "flash_attn",
                         "xformers",
                         "einops",
                         "timm",
                         "diffusers",
                         "peft",
                         "trl",
                         "bitsandbytes",
                         "keras",
                         "jax",
                         "flax",
                         "optax",
                         "equinox",
                         "haiku"})) {
    return framework;
  }
  if (is_among(package, {"logging", "tqdm", "rich", "tensorboard", "tensorboardX", "wandb",
                         "mlflow", "comet_ml", "neptune", "clearml", "matplotlib"})) {
    return other_library | logging;
  }
  const bool reads = is_among(package, {"datasets", "webdataset", "h5py", "pyarrow", "zarr", "lmdb",
                                        "soundfile", "librosa", "tarfile", "tiktoken", "grain"});
  return reads ? other_library | reading_files : other_library;
}

unsigned traits_of_library(Text path, Text function) {
  constexpr std::array verbs = {"save", "write", "dump", "create_dataset", "to_csv", "to_parquet"};
  const unsigned traits = traits_by_path(path, function);
  const bool writes = (traits & other_library) != 0 && std::ranges::any_of(verbs, [&](Text verb) {
                        return function.starts_with(verb);
                      });
  return writes ? traits | serializing : traits;
}

/// "get_batch", "load_images" and "collate" are such names. "train_batch" and "log_data" are not.
bool names_batch_making(Text function) {
  const Text first = function.substr(0, function.find('_'));
  const Text last = function.substr(function.rfind('_') + 1);
  return is_among(function, {"__getitem__", "batches"}) ||
         is_among(first, {"collate", "augment", "tokenize", "preprocess"}) ||
         (is_among(first, {"get", "make", "next", "load", "read", "fetch", "sample", "build",
                           "create", "prepare", "generate", "iter", "random"}) &&
          is_among(last, {"batch", "batches", "minibatch", "data", "sample", "samples", "example",
                          "examples", "shard", "image", "images"}));
}

bool names_checkpointing(Text function) {
  return function.ends_with("checkpoint") || function.ends_with("ckpt") ||
         is_among(function, {"save_model", "save_state", "save_weights", "save_snapshot"});
}

/// The rest of `file` below a folder such as "lib/python3.12/"; empty if it is not in one.
Text below_standard_library(Text file) {
  for (const Text folder : {"lib/python3", "lib64/python3", "lib/python2."}) {
    const size_t at = file.rfind(folder);
    const size_t end = at == Text::npos ? at : file.find('/', at + folder.size());
    if (end != Text::npos) return file.substr(end + 1);
  }
  return {};
}

/// The rest of `file` below site-packages; empty if it is not there.
Text below_packages(Text file) {
  for (const Text folder : {"site-packages/", "dist-packages/"}) {
    if (const size_t at = file.rfind(folder); at != Text::npos)
      return file.substr(at + folder.size());
  }
  return {};
}

/// The command of an installed package, such as torchrun.
bool is_command(const sampler::Frame& frame) {
  return frame.is_in("bin/") && frame.file.find('.', frame.file.rfind('/')) == Text::npos;
}

/// A call into C has no frame, so only the line's text shows that it needs a tensor's value.
bool may_read_tensor(Text line) {
  constexpr std::array calls = {".item(",
                                ".cpu(",
                                ".tolist(",
                                ".numpy(",
                                ".to(",
                                ".cuda(",
                                "float(",
                                "int(",
                                "bool(",
                                "nonzero(",
                                "asarray(",
                                "synchronize(",
                                "block_until_ready("};
  constexpr std::array tests = {"if ", "elif ", "while ", "assert "};
  return std::ranges::any_of(calls, [&](Text call) { return line.find(call) != Text::npos; }) ||
         std::ranges::any_of(tests, [&](Text keyword) { return line.starts_with(keyword); });
}

}  // namespace

unsigned traits_of_own(const sampler::Frame& frame, Text text) {
  return (names_batch_making(frame.short_function()) ? unsigned{making_batches} : 0U) |
         (names_checkpointing(frame.short_function()) ? unsigned{checkpointing} : 0U) |
         (may_read_tensor(text) ? unsigned{awaiting_device} : 0U);
}

Text package_of(const sampler::Frame& frame) {
  const Text path = below_packages(frame.file);
  return path.substr(0, path.find_first_of("/."));
}

bool starts_own_package(const sampler::Frame& caller, const sampler::Frame& frame) {
  if (caller.function != "_run_code" && !is_command(caller)) return false;
  const Text package = package_of(frame);
  const bool runs_other_code =
      package.starts_with("jupyter") ||
      is_among(package, {"ipykernel", "ipykernel_launcher", "IPython", "nbconvert", "papermill",
                         "pytest", "_pytest", "coverage", "debugpy", "ray", "submitit", "joblib",
                         "distributed", "mpi4py", "optuna"});
  return !package.empty() && !runs_other_code &&
         (traits_of_library(package, "") & (framework | logging)) == 0;
}

FrameTraits traits_of(const sampler::Frame& frame) {
  const Text file = frame.file;
  const Text function = frame.short_function();
  if (frame.is_in("profrun/python/") || frame.is_in("profrun/_") ||
      file.ends_with("_profrun_startup.py"))
    return {Origin::profrun};
  if (const Text path = below_packages(file); !path.empty())
    return {Origin::package, traits_of_library(path, function)};
  if (const Text path = below_standard_library(file); !path.empty())
    return {Origin::python, traits_of_library(path, function)};
  if (file.starts_with("<frozen ")) return {Origin::python, traits_of_library(file, function)};
  if (frame.is_in("torchinductor_") || file.starts_with("<eval_with_key>"))
    return {Origin::python, framework};
  if (is_command(frame)) return {Origin::package};
  return {file.empty() ? Origin::python : Origin::user};
}

sampler::Frame with_library_folder(sampler::Frame frame) {
  const Text package = Text(frame.file).substr(0, frame.file.find_first_of("/."));
  if (package.starts_with('<') ||
      (traits_of_library(frame.file, "") & (framework | logging)) != 0 ||
      is_among(package, {"torch", "numpy", "contextlib", "threading", "queue", "selectors", "runpy",
                         "multiprocessing", "concurrent"}))
    frame.file.insert(0, "site-packages/");
  return frame;
}

}  // namespace profrun::analysis
