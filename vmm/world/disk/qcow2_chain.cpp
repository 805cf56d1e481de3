#include "world/disk/qcow2_chain.h"

#include <nlohmann/json.hpp>

#include "base/child.h"
#include "base/error.h"
#include "base/shell_word.h"
#include "base/units.h"

namespace twinvm::world {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr std::size_t kMostLayers = 32;

Json node_for(const fs::path& path, DiskFormat format, bool locks) {
  return {{"driver", format == DiskFormat::raw ? "raw" : "qcow2"},
          {"file",
           {{"driver", fs::is_block_file(path) ? "host_device" : "file"},
            {"filename", path},
            {"locking", locks ? "auto" : "off"}}}};
}

std::string name_of(const Json& node) {
  try {
    return "json:" + node.dump();
  } catch (const Json::type_error&) {
    fail("the path of a qcow2 image must be valid UTF-8");
  }
}

Captured qemu_img(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), "qemu-img");
  try {
    return capture({.arguments = std::move(arguments)});
  } catch (const Error& error) {
    fail("qcow2 images need Debian's qemu-utils: {}", error.what());
  }
}

/// Its first line, without the long name that it was given.
std::string_view complaint_of(const Captured& run) {
  const std::string_view line = trim(run.err).substr(0, trim(run.err).find('\n'));
  const std::size_t name_end = line.rfind("}': ");
  return name_end == std::string_view::npos ? line : line.substr(name_end + 4);
}

/// QEMU would read what is missing from a truncated image as zeros.
void check(const fs::path& image) {
  constexpr int kOnlyWastesSpace = 3;
  Json alone = node_for(image, DiskFormat::qcow2, false);
  alone["backing"] = nullptr;
  const Captured run = qemu_img({"check", "-q", name_of(alone)});
  if (run.status == 0 || run.status == kOnlyWastesSpace) return;
  fail("{} is damaged or truncated ({}). If there is no other copy, try: qemu-img check -r all {}",
       image.native(), complaint_of(run), shell_word(image));
}

}  // namespace

Qcow2Chain::Qcow2Chain(const fs::path& image) : layers_{{fs::canonical(image)}} {
  // A backing file's name starts at the name that its image was given, even if that is a link.
  for (auto below = examine(image); below;
       below = below->format == DiskFormat::raw ? std::nullopt : examine(below->path)) {
    if (std::ranges::any_of(
            layers_, [&](const Layer& layer) { return fs::equivalent(layer.path, below->path); })) {
      fail("the backing files of {} form a loop at {}", image.native(), below->path.native());
    }
    if (layers_.size() == kMostLayers)
      fail("{} has more than {} backing files", image.native(), kMostLayers - 1);
    layers_.push_back({fs::canonical(below->path), below->format});
  }
}

/// Returns the layer below.
auto Qcow2Chain::examine(const fs::path& image) -> std::optional<Layer> {
  const Captured run =
      qemu_img({"info", "--output=json", name_of(node_for(image, DiskFormat::qcow2, false))});
  const Json info = Json::parse(run.out, nullptr, false);
  if (run.status != 0 || !info.is_object()) {
    fail("{} is not a sound qcow2 image: {}", image.native(), complaint_of(run));
  }
  if (info.value("encrypted", false))
    fail("{} is encrypted, which is not supported", image.native());
  if (info.contains("/format-specific/data/data-file"_json_pointer)) {
    fail("{} keeps its data in another file, which is not supported", image.native());
  }
  check(image);

  const std::string name = info.value("backing-filename", "");
  if (name.empty()) return std::nullopt;
  const fs::path path = image.parent_path() / name;
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored) && !fs::is_block_file(path, ignored)) {
    fail("{} needs the backing file {}, and there is no such file", image.native(),
         Json(path).dump());
  }
  const std::string format = info.value("backing-filename-format", "");
  if (format != "raw" && format != "qcow2") {
    fail(
        "{} does not say that its backing file is raw or qcow2. Tell it: qemu-img rebase -u -f "
        "qcow2 -F FORMAT -b {} {}",
        image.native(), shell_word(name), shell_word(image));
  }
  return Layer{path, format == "raw" ? DiskFormat::raw : DiskFormat::qcow2};
}

std::vector<fs::path> Qcow2Chain::backing_files() const {
  std::vector<fs::path> paths;
  std::ranges::transform(layers_.begin() + 1, layers_.end(), std::back_inserter(paths),
                         &Layer::path);
  return paths;
}

std::string Qcow2Chain::name_for_qemu() const {
  Json below;
  for (std::size_t index = layers_.size(); index-- > 0;) {
    Json node = node_for(layers_[index].path, layers_[index].format, index != 0);
    if (layers_[index].format == DiskFormat::qcow2) node["backing"] = std::move(below);
    below = std::move(node);
  }
  below["lazy-refcounts"] = false;  // A kill would leave them in need of repair.
  return name_of(below);
}

void Qcow2Chain::copy_to(const fs::path& path) const {
  const Captured run = qemu_img({"convert", "-O", "qcow2", name_for_qemu(), fs::absolute(path)});
  if (run.status != 0) fail("cannot write {}: {}", path.native(), complaint_of(run));
}

}  // namespace twinvm::world
